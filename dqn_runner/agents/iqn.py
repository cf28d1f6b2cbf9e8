"""IQN: the return's quantile function, learned at levels that are drawn afresh for each pass (Dabney et al., 2018).

The head gives each action's quantiles, and then the levels τ that they are at.
"""

from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.layers import Streams
from dqn_runner.base.losses import pick, quantile_huber
from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import Positive, PositiveCount, Quantiles


class IQN(DQN):
    class Settings(DQN.Settings):
        quantiles: Quantiles = 8
        samples: Quantiles = 32
        cosines: Quantiles = 64
        width: Annotated[PositiveCount, Field(le=16_384)] = 64
        kappa: Positive = 1.0

    config: Settings
    capturable = dueling = True
    adjustable_keys: ClassVar[tuple[str, ...]] = ("kappa", "samples")
    loss_degrees = (1, 0)
    unused_keys: ClassVar[tuple[str, ...]] = ("loss", "squash")

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, 2 * self.config.quantiles

    def build_head(self, features: int, num_actions: int) -> nn.Module:
        return QuantileHead(features, num_actions, self.config, self.random_stream, self.dueling_streams)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.chunk(2, dim=-1)[0].mean(dim=-1)

    def loss(self, batch: Transitions) -> Loss:
        next_quantiles, _ = self.bootstrap(batch).chunk(2, dim=1)
        targets = batch.returns[:, None] + batch.discounts[:, None] * next_quantiles
        quantiles, levels = pick(batch.outputs, batch.actions).chunk(2, dim=1)
        losses = quantile_huber(quantiles, levels.detach(), targets, self.config.kappa)
        return losses, losses.detach()


class QuantileHead(nn.Module):
    """Z(τ) = f(features ⊙ φ(τ)), with φ(τ) = ReLU(W·cos(πiτ) + b). Evaluation takes evenly spaced levels."""

    lowest_frequency = 1

    def __init__(self, features: int, num_actions: int, config: IQN.Settings, stream: Stream, streams: int) -> None:
        super().__init__()
        self.quantiles, self.samples, self.stream = config.quantiles, config.samples, stream
        self.embedding = nn.Linear(config.cosines, features)
        self.dense = (
            Streams(features, streams, num_actions)
            if streams
            else nn.Sequential(nn.Linear(features, config.width), nn.ReLU(True), nn.Linear(config.width, num_actions))
        )

    def forward(self, features: Tensor) -> Tensor:
        batch, device = features.shape[0], features.device
        count = self.quantiles if torch.is_grad_enabled() else self.samples  # to learn at; for targets and acting
        if self.training:
            levels = self.stream.uniform(batch, count, device=device)
        else:
            levels = (torch.arange(count, device=device)[None] + 0.5) / count
        frequencies = torch.pi * (torch.arange(self.embedding.in_features, device=device) + self.lowest_frequency)
        embedded = self.embedding((levels[..., None] * frequencies).cos()).relu_()
        quantiles = self.dense(features[:, None] * embedded).transpose(1, 2)
        return torch.cat([quantiles, levels[:, None].expand_as(quantiles)], dim=2)
