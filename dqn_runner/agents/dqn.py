"""DQN (Mnih et al., 2015) and Double DQN (van Hasselt et al., 2016).

On a CPU, a kernel in `kernels/losses.py` mirrors this loss: change the two together.
"""

from functools import cached_property

from torch import Tensor, device
from torch.nn import functional

from dqn_runner.base.agent import Agent, Loss, defined_in
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked, pick
from dqn_runner.base.squashing import Scale, scale_of, squash, unsquash
from dqn_runner.errors import InputError


class DQN(Agent):
    class Settings(Agent.Settings):
        squash: bool = False

    config: Settings
    capturable = dueling = True
    _target_scale: Scale | None = None

    @cached_property
    def loss_degrees(self) -> tuple[int, ...]:  # type: ignore[override]
        return () if self.config.squash else (2,)

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, 1

    def q_values(self, outputs: Tensor) -> Tensor:
        return unsquash(_first(outputs)) if self.config.squash else _first(outputs)

    def squashed(self, values: Tensor) -> Tensor:
        """Values on the scale that the network learns."""
        return squash(values) if self.config.squash else values

    def bootstrap(self, batch: Transitions) -> Tensor:
        """The target network's outputs for the best allowed next action."""
        return pick(batch.next_outputs, masked(self.q_values(batch.next_choice), batch.next_mask).argmax(dim=1))

    def target(self, batch: Transitions) -> Tensor:
        """y = R + γ^m·Q(s′, b*; θ⁻)"""
        q_next = self.bootstrap(batch)[:, 0]
        return self.squashed(batch.returns + batch.discounts * (unsquash(q_next) if self.config.squash else q_next))

    def loss(self, batch: Transitions) -> Loss:
        target, q = self.target(batch), _first(pick(batch.outputs, batch.actions))
        if self.config.squash and self.target_needs_squashing(batch.outputs.shape[1], q.device):
            target = squash(target)
        measure = functional.huber_loss if self.config.loss == "huber" else functional.mse_loss
        return measure(q, target, reduction="none"), target - q.detach()

    def target_needs_squashing(self, num_actions: int, device: device, strict: bool = True) -> bool:
        """Whether a subclass's `target` is in the env's own units. It is found out once."""
        if self._target_scale is None:
            own = defined_in(self, "target") is not DQN
            self._target_scale = scale_of(self.target, self.head_shape(num_actions), device) if own else "squashed"
        if self._target_scale == "mixed" and strict:
            raise InputError(
                f"With agent.squash=true, {self.target.__qualname__} mixes squashed values with plain ones. "
                "Read values with self.q_values and return self.squashed(y), or set agent.squash=false."
            )
        return self._target_scale == "plain"


def _first(outputs: Tensor) -> Tensor:
    """`outputs[..., 0]`. The gradient of a squeeze costs less."""
    return outputs.squeeze(-1) if outputs.shape[-1] == 1 else outputs[..., 0]
