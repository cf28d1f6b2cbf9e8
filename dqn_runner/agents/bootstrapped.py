"""Bootstrapped DQN with randomised priors (Osband et al., 2016 and 2018).

Each member of an ensemble learns Q on top of a random function that never changes, so the members go on disagreeing
wherever there is no data. An episode follows one of them, and evaluation their mean.
"""

from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from dqn_runner.base.agent import Agent, Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked, pick
from dqn_runner.config.schema import NonNegative, PositiveCount, PositiveShare, Quantiles


class Bootstrapped(Agent):
    class Settings(Agent.Settings):
        members: Quantiles = 20
        prior_scale: NonNegative = 3.0
        data_share: PositiveShare = 0.5
        width: Annotated[PositiveCount, Field(le=4096)] = 50

    config: Settings
    capturable = optimistic = True
    loss_degrees = (2,)

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, self.config.members

    def build_head(self, features: int, num_actions: int) -> nn.Module:
        sizes = features, self.config.width, self.config.width, num_actions
        trained, prior = (Ensemble(self.config.members, sizes) for _ in range(2))
        return WithPrior(trained, prior, self.config.prior_scale)

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(dim=2)

    def draw_attitude(self, rng: np.random.Generator) -> float:
        return float(rng.integers(self.config.members))

    def training_values(self, outputs: Tensor, attitudes: np.ndarray | Tensor) -> Tensor:
        return pick(outputs.transpose(1, 2), torch.as_tensor(attitudes, device=outputs.device).long())

    def step_extras(self, rng: np.random.Generator) -> dict[str, Any]:
        return {"members": rng.random(self.config.members) < self.config.data_share}

    def loss(self, batch: Transitions) -> Loss:
        """Each member has its own target, and learns only from its share of the steps."""
        best = masked(batch.next_choice, batch.next_mask).argmax(dim=1, keepdim=True)
        targets = batch.returns[:, None] + batch.discounts[:, None] * batch.next_outputs.gather(1, best)[:, 0]
        q, measure = pick(batch.outputs, batch.actions), getattr(functional, f"{self.config.loss}_loss")
        losses = measure(q, targets, reduction="none") * batch.extras["members"]
        return losses.mean(dim=1), (targets - q.detach()).abs().mean(dim=1)


class WithPrior(nn.Module):
    def __init__(self, trained: nn.Module, prior: nn.Module, scale: float) -> None:
        super().__init__()
        self.trained, self.prior, self.scale = trained, prior.requires_grad_(False), scale

    def forward(self, features: Tensor) -> Tensor:
        return self.trained(features) + self.scale * self.prior(features.detach())


class Ensemble(nn.Module):
    """Separate MLPs, run side by side. It gives `(batch, outputs, members)`."""

    def __init__(self, members: int, sizes: tuple[int, ...]) -> None:
        super().__init__()
        shapes = [(sizes[0], members * sizes[1]), *((members, *pair) for pair in pairwise(sizes[1:]))]
        self.weights = nn.ParameterList(nn.init.trunc_normal_(torch.empty(each)) / each[-2] ** 0.5 for each in shapes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, size) for size in sizes[1:])

    def forward(self, features: Tensor) -> Tensor:
        (first, *weights), (bias, *biases) = self.weights, self.biases
        x = _product(features, first).unflatten(1, (len(bias), -1)).transpose(0, 1) + bias
        for weight, bias in zip(weights, biases, strict=True):
            x = torch.baddbmm(bias, x.relu(), weight)
        return x.permute(1, 2, 0)


def _product(x: Tensor, weight: Tensor) -> Tensor:
    """`x @ weight`. On a CPU, one-hot inputs only look their rows up."""
    if not x.is_cpu or x.requires_grad or torch.compiler.is_compiling() or 20 * x.count_nonzero() > x.numel():
        return x @ weight
    rows, columns = x.nonzero().T.contiguous()
    starts = torch.searchsorted(rows, torch.arange(len(x)))
    return functional.embedding_bag(columns, weight, starts, mode="sum", per_sample_weights=x[rows, columns].float())
