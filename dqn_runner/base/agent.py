"""What an agent is: the shape of its head, how to read action values from it, and a loss."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqn_runner.config.schema import AgentConfig


class Transitions(NamedTuple):
    """A batch with the networks' outputs on it, each `(steps, actions, width)`.

    It looks the same whether the steps came from sequences, hindsight or n-step windows.
    """

    outputs: Tensor  # the online network's, at the step; the only ones with a gradient
    actions: Tensor
    returns: Tensor  # Σ γ^k r
    discounts: Tensor  # γ^m, or 0 after a true end
    next_outputs: Tensor  # the target network's, m steps on
    next_choice: Tensor  # those that choose the next action: the online network's with `double`, else the same
    mask: Tensor | None = None  # the actions allowed at the step
    next_mask: Tensor | None = None


class Agent(ABC):
    """Subclass it, or one of the built-in agents, and name the class in `agent._target_`."""

    on_policy = False  # True: learn from fresh rollouts with no target network, and sample actions from logits

    def __init__(self, config: AgentConfig) -> None:
        self.config = config

    @abstractmethod
    def head_shape(self, num_actions: int) -> tuple[int, int]:
        """The shape of the network's outputs for one observation."""

    @abstractmethod
    def q_values(self, outputs: Tensor) -> Tensor:
        """The `(batch, actions)` values that the policy is greedy on."""

    @abstractmethod
    def loss(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """Each step's loss, and the error that sets its priority."""

    def draw_attitude(self, rng: np.random.Generator) -> float:
        """A number to keep for one training episode, for agents that vary how they act between episodes."""
        return 0.0

    def training_values(self, outputs: Tensor, attitudes: np.ndarray) -> Tensor:
        """The values that training episodes are greedy on."""
        return self.q_values(outputs)


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    """Values of `(batch, actions, ...)` in which forbidden actions can never win."""
    if mask is None:
        return values
    return values.masked_fill(~mask.view(*mask.shape, *[1] * (values.ndim - 2)), torch.finfo(values.dtype).min)


def pick(outputs: Tensor, actions: Tensor) -> Tensor:
    """The `(batch, width)` outputs of one action in each row."""
    return outputs.gather(1, actions.view(-1, 1, 1).expand(-1, 1, outputs.shape[2])).squeeze(1)
