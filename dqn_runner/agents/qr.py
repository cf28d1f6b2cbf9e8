"""QR-DQN: the return distribution as N quantiles (Dabney et al., 2018)."""

import torch
from torch import Tensor
from torch.nn import functional

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Transitions, pick


class QR(DQN):
    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, self.config.quantiles

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(dim=-1)

    def loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        targets = batch.returns[:, None] + batch.discounts[:, None] * self.bootstrap(batch)
        losses = quantile_huber(pick(batch.outputs, batch.actions), targets, self.config.kappa)
        return losses, losses.detach()


def quantile_huber(quantiles: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """Σ_i mean_j |τ_i − 1[u_ij < 0]|·Huber(u_ij)/κ, with u_ij = T_j − θ_i and τ_i = (i − ½)/N."""
    count = quantiles.shape[1]
    tau = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    u = targets[:, None, :] - quantiles[:, :, None]
    huber = functional.smooth_l1_loss(u, torch.zeros_like(u), reduction="none", beta=kappa)
    return ((tau - (u < 0).float()).abs() * huber).sum(dim=(1, 2)) / targets.shape[1]
