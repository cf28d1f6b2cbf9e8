"""DQN (Mnih et al., 2015) and Double DQN (van Hasselt et al., 2016)."""

from torch import Tensor
from torch.nn import functional

from dqn_runner.base.agent import Agent, Transitions, masked, pick


class DQN(Agent):
    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, 1

    def q_values(self, outputs: Tensor) -> Tensor:
        return unsquash(outputs[..., 0]) if self.config.squash else outputs[..., 0]

    def bootstrap(self, batch: Transitions) -> Tensor:
        """The target network's outputs for the best allowed next action."""
        return pick(batch.next_outputs, masked(self.q_values(batch.next_choice), batch.next_mask).argmax(dim=1))

    def target(self, batch: Transitions) -> Tensor:
        """y = R + γ^m·Q(s′, b*; θ⁻)"""
        next_q = self.bootstrap(batch)[:, 0]
        if self.config.squash:
            return squash(batch.returns + batch.discounts * unsquash(next_q))
        return batch.returns + batch.discounts * next_q

    def loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        q, target = pick(batch.outputs, batch.actions)[:, 0], self.target(batch)
        measure = functional.huber_loss if self.config.loss == "huber" else functional.mse_loss
        return measure(q, target, reduction="none"), target - q.detach()


def squash(x: Tensor, eps: float = 1e-3) -> Tensor:
    """h(x) of Pohlen et al., 2018."""
    return x.sign() * ((x.abs() + 1).sqrt() - 1) + eps * x


def unsquash(x: Tensor, eps: float = 1e-3) -> Tensor:
    """The inverse of h, in a form that does not subtract nearly equal numbers."""
    shifted = x.abs() + 1 + eps
    return x.sign() * ((2 * shifted / ((1 + 4 * eps * shifted).sqrt() + 1)) ** 2 - 1)
