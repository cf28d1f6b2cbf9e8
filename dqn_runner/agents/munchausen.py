"""Munchausen DQN: soft Q-learning with the scaled log-policy added to the reward (Vieillard et al., 2020)."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked
from dqn_runner.config.schema import Positive, Real, Share


class Munchausen(DQN):
    class Settings(DQN.Settings):
        temperature: Positive = 0.03
        alpha: Share = 0.9
        clip: Annotated[Real, Field(le=0)] = -1.0

    config: Settings
    capturable = True
    adjustable_keys = ("temperature", "alpha", "clip")
    unused_keys = ("double",)

    def target(self, batch: Transitions) -> Tensor:
        """y = R + α·clip(T·ln π(a|s), l₀, 0) + γ^m·Σ_b π(b|s′)(Q⁻(s′, b) − T·ln π(b|s′)), with π = softmax(Q⁻/T)"""
        q, q_next = self.q_values(batch.target_outputs), self.q_values(batch.next_outputs)
        scaled_log_policy = q.gather(1, batch.actions[:, None])[:, 0] - self.soft_value(q, batch.mask)
        bonus = self.config.alpha * scaled_log_policy.clamp(self.config.clip, 0)
        return self.squashed(batch.returns + bonus + batch.discounts * self.soft_value(q_next, batch.next_mask))

    def soft_value(self, q: Tensor, mask: Tensor | None) -> Tensor:
        """V = T·ln Σ_b exp(Q_b/T) over the allowed actions. T·ln π(b) is Q_b − V, so the sum in y is V(s′)."""
        return self.config.temperature * masked(q / self.config.temperature, mask).logsumexp(dim=1)
