"""Gradient clipping and the optimizer's step, on the flat weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from dqn_runner.base.stream import to_device
from dqn_runner.config.schema import OptimizerConfig
from dqn_runner.learning.schedules import learning_rate_schedule


class Optimizer:
    """PyTorch's own update rules. Their state is a few flat tensors, kept here so that every path saves the same."""

    def __init__(self, config: OptimizerConfig, max_norm: float | None, weights: Tensor, gradient: Tensor) -> None:
        self.config, self.max_norm, self.weights, self.gradient = config, max_norm or 0.0, weights, gradient
        self.learning_rate = learning_rate_schedule(config)
        names = {"sgd": ["velocity"], "rmsprop": ["mean", "square", "velocity"]}.get(config.name, ["mean", "square"])
        self.slots = {name: torch.zeros_like(weights) for name in names}
        self.updates = 0

    def step(self, step: int) -> Any:
        """Apply the gradient at the run's `step`. Returns its norm before clipping."""
        config, lr = self.config, self.learning_rate(step)
        norm = torch.linalg.vector_norm(self.gradient)
        if self.max_norm:
            self.gradient.mul_((self.max_norm / (norm + 1e-6)).clamp_(max=1))
        tensors, slots = ([self.weights], [self.gradient]), {name: [slot] for name, slot in self.slots.items()}
        common: dict[str, Any] = {"lr": lr, "weight_decay": config.weight_decay, "maximize": False}
        if config.name == "sgd":
            sgd(*tensors, [*slots["velocity"]], momentum=config.momentum, dampening=0, nesterov=False, **common)
        elif config.name == "rmsprop":
            state = slots["square"], slots["mean"], slots["velocity"], [torch.zeros(())]
            rmsprop(
                *tensors, *state, alpha=config.decay, eps=config.eps, momentum=config.momentum, centered=True, **common
            )
        else:
            count = to_device(np.array(self.updates, np.float32), self.weights.device)  # on MPS, new_full leaks
            adam(
                *tensors,
                slots["mean"],
                slots["square"],
                [],
                [count],
                fused=True,
                amsgrad=False,
                beta1=config.betas[0],
                beta2=config.betas[1],
                eps=config.eps,
                decoupled_weight_decay=config.name == "adamw",
                **common,
            )
        self.updates += 1
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates, **self.slots}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.updates = state["updates"]
        for name, slot in self.slots.items():
            slot.copy_(state[name])
