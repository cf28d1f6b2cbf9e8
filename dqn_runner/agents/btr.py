"""Munchausen IQN (Vieillard et al., 2020), as Beyond the Rainbow has it (Clark et al., 2025)."""

from typing import Annotated

from pydantic import Field
from torch import nn

from dqn_runner.agents.iqn import IQN, QuantileHead
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked, pick, quantile_huber
from dqn_runner.config.schema import Positive, Real, Share


class BTR(IQN):
    class Settings(IQN.Settings):
        temperature: Positive = 0.03
        alpha: Share = 0.9
        clip: Annotated[Real, Field(le=0)] = -1.0

    config: Settings
    capturable = dueling = True
    adjustable_keys = (*IQN.adjustable_keys, "temperature", "alpha", "clip")
    loss_degrees = (1, 0)
    unused_keys = ("loss", "squash", "double")

    def build_head(self, features: int, num_actions: int) -> nn.Module:
        head = QuantileHead(features, num_actions, self.config, self.random_stream, self.dueling_streams)
        head.embedding, head.lowest_frequency = Noiseless(self.config.cosines, features), 0
        return head

    def loss(self, batch: Transitions) -> Loss:
        """y_j = R + α·clip(T·ln π(a|s), l₀, 0) + γ^m·Σ_b π(b|s′)(Z⁻_j(s′, b) − T·ln π(b|s′)), with π = softmax(Q/T)

        π(a|s) is the online network's, and π(b|s′) the target's.
        """
        heat = self.config.temperature
        log_policy, log_next = (
            masked(self.q_values(outputs.detach()) / heat, mask).log_softmax(dim=1).clamp(min=-1e30)[..., None]
            for outputs, mask in ((batch.outputs, batch.mask), (batch.next_outputs, batch.next_mask))
        )
        bonus = self.config.alpha * (heat * pick(log_policy, batch.actions)).clamp(self.config.clip, 0)
        soft = (log_next.exp() * (batch.next_outputs.chunk(2, dim=2)[0] - heat * log_next)).sum(dim=1)
        targets = batch.returns[:, None] + bonus + batch.discounts[:, None] * soft
        quantiles, levels = pick(batch.outputs, batch.actions).chunk(2, dim=1)
        errors = (targets[:, None] - quantiles.detach()[..., None]).abs().mean(dim=2).sum(dim=1)
        return quantile_huber(quantiles, levels.detach(), targets, self.config.kappa), errors


class Noiseless(nn.Linear):
    """Only a plain `nn.Linear` is made noisy."""
