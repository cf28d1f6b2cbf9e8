"""Conservative Q-learning: the values of actions that the data did not take are held down (Kumar et al., 2020).

On a CPU, a kernel in `kernels/losses.py` mirrors this loss: change the two together.
"""

from typing import Literal

from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked
from dqn_runner.config.schema import NonNegative, Positive


class CQL(DQN):
    class Settings(DQN.Settings):
        alpha: NonNegative = 0.5
        scale: Positive | Literal["auto"] = "auto"

    config: Settings
    capturable = True
    adjustable_keys = ("alpha", "scale")

    def loss(self, batch: Transitions) -> Loss:
        """L = L_TD + α·s²·(ln Σ_b exp(Q_b/s) − Q_a/s). The paper has s = 1, which ties α to the rewards' units."""
        losses, errors, *_ = super().loss(batch)
        scale, q = error_scale(self.config.scale, errors), self.squashed(self.q_values(batch.outputs))
        lead = (q - q.gather(1, batch.actions[:, None])) / scale
        return losses + self.config.alpha * scale**2 * masked(lead, batch.mask).logsumexp(dim=1), errors


def error_scale(setting: float | Literal["auto"], errors: Tensor) -> Tensor | float:
    """With `auto`, the batch's mean error: how far apart two values can be without the data telling."""
    return errors.abs().mean().clamp(min=1e-18) if setting == "auto" else setting
