"""QR-DQN: the return distribution as N quantiles (Dabney et al., 2018)."""

import torch
from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import pick, quantile_huber
from dqn_runner.config.schema import Positive, Quantiles


class QR(DQN):
    class Settings(DQN.Settings):
        quantiles: Quantiles = 32
        kappa: Positive = 1.0

    config: Settings
    capturable = dueling = True
    adjustable_keys = ("kappa",)
    loss_degrees = (1,)
    unused_keys = ("loss", "squash")

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, self.config.quantiles

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(dim=-1)

    def loss(self, batch: Transitions) -> Loss:
        count = self.config.quantiles
        levels = (torch.arange(count, device=batch.returns.device) + 0.5) / count
        targets = batch.returns[:, None] + batch.discounts[:, None] * self.bootstrap(batch)
        losses = quantile_huber(pick(batch.outputs, batch.actions), levels, targets, self.config.kappa)
        return losses, losses.detach()
