"""C51: a categorical return distribution on fixed atoms (Bellemare et al., 2017)."""

import torch
from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Transitions, pick


class C51(DQN):
    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, self.config.atoms

    def atoms(self, device: torch.device) -> Tensor:
        return torch.linspace(self.config.v_min, self.config.v_max, self.config.atoms, device=device)

    def q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(dim=-1) * self.atoms(outputs.device)).sum(dim=-1)

    def loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        atoms = self.atoms(batch.returns.device)
        moved = batch.returns[:, None] + batch.discounts[:, None] * atoms
        target = project(moved, self.bootstrap(batch).softmax(dim=-1), self.config.v_min, self.config.v_max)
        cross_entropy = -(target * pick(batch.outputs, batch.actions).log_softmax(dim=-1)).sum(dim=-1)
        return cross_entropy, cross_entropy.detach()


def project(values: Tensor, probabilities: Tensor, v_min: float, v_max: float) -> Tensor:
    """Share the probability at each value between its two neighbours among evenly spaced atoms."""
    last = values.shape[1] - 1
    place = ((values - v_min) * (last / (v_max - v_min))).clamp(0, last)
    below = place.long().clamp(0, last - 1)
    upward = probabilities * (place - below)
    return torch.zeros_like(upward).scatter_add_(1, below, probabilities - upward).scatter_add_(1, below + 1, upward)
