"""Deep Q-learning from demonstrations (Hester et al., 2018)."""

from typing import Literal

from dqn_runner.agents.cql import error_scale
from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked
from dqn_runner.config.schema import Config, Count, NonNegative, Positive
from dqn_runner.errors import InputError


class DQfD(DQN):
    class Settings(DQN.Settings):
        pretrain: Count = 5000
        margin: NonNegative = 0.8
        demo_bonus: NonNegative = 1.0
        scale: Positive | Literal["auto"] = "auto"

    config: Settings
    capturable = keeps_demos = True
    adjustable_keys = ("margin", "demo_bonus", "scale")

    def check_config(self, config: Config) -> None:
        if not config.buffer.preload:
            raise InputError("agent=dqfd learns from demonstrations. Give them in buffer.preload.")

    def pretraining(self) -> int:
        return self.config.pretrain

    def horizon(self, updates: int) -> tuple[int, float]:
        """Batches take turns at the paper's two TD losses, of one step and of n."""
        n, gamma = super().horizon(updates)
        return n if updates % 2 else 1, gamma

    def loss(self, batch: Transitions) -> Loss:
        """L = 2·L_TD + s·(max_b [Q_b + s·margin·(b ≠ a)] − Q_a), the last on demonstrations. The paper has s = 1."""
        losses, errors, *_ = super().loss(batch)
        scale, q = error_scale(self.config.scale, errors), self.squashed(self.q_values(batch.outputs))
        shown = batch.actions[:, None]
        lead = (q - q.gather(1, shown) + scale * self.config.margin).scatter(1, shown, 0.0)
        demos = scale * batch.extras["is_demo"]
        return 2 * losses + demos * masked(lead, batch.mask).amax(dim=1), errors.abs() + self.config.demo_bonus * demos
