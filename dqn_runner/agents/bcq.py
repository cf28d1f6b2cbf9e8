"""Batch-constrained Q-learning: only actions that the logs often take compete (Fujimoto et al., 2019).

For each action, the head holds its value and its logit under the logging policy.
"""

from math import log

from torch import Tensor

from dqn_runner.agents.bc import imitation
from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.config.schema import NonNegative, PositiveShare


class BCQ(DQN):
    class Settings(DQN.Settings):
        threshold: PositiveShare = 0.05
        beta: NonNegative = 0.0

    config: Settings
    capturable = dueling = True
    adjustable_keys = ("threshold", "beta")

    @property
    def loss_degrees(self) -> tuple[int, ...]:  # type: ignore[override]
        return () if self.config.squash else (2, 0)

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, 2

    def q_values(self, outputs: Tensor) -> Tensor:
        """The other actions rank below these, the rarest last, in case a mask leaves no other."""
        q, logits = super().q_values(outputs), outputs[..., 1]
        shortfall = logits.amax(dim=1, keepdim=True) + log(self.config.threshold) - logits
        return q.where(
            shortfall <= 0, q.amin(dim=1, keepdim=True) - (1 + shortfall) * q.abs().amax(dim=1, keepdim=True)
        )

    def loss(self, batch: Transitions) -> Loss:
        """The logits learn without the mask, so that a forbidden action is never the likeliest."""
        losses, errors, *_ = super().loss(batch)
        return losses + imitation(batch.outputs[..., 1], batch.actions, None, self.config.beta), errors
