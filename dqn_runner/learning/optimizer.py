"""Gradient clipping and the optimizer's step, on the flat weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

from dqn_runner.base.stream import to_device
from dqn_runner.config.schema import MaxNorm, OptimizerConfig
from dqn_runner.learning.schedules import learning_rate_schedule

FIRST_CLIP, CLIP_WINDOW = 10.0, 256  # of `agent.max_grad_norm=auto`


class Optimizer:
    """PyTorch's update rules. Their state is a few flat tensors, kept here so that every back end saves the same."""

    def __init__(
        self,
        config: OptimizerConfig,
        max_norm: MaxNorm,
        weights: Tensor,
        gradient: Tensor,
        decayed: Tensor | None = None,
    ) -> None:
        """`decayed` is 1 for the weights that AdamW shrinks, if not all."""
        self._decayed = decayed
        self.config, self.max_norm, self.weights, self.gradient = config, max_norm, weights, gradient
        # The norm to clip at, or 0, and the largest norm since `adapt_clip`.
        self.clip = weights.new_tensor([FIRST_CLIP if max_norm == "auto" else max_norm or 0.0, 0.0])
        self.learning_rate = learning_rate_schedule(config)
        names = {"sgd": ["velocity"], "rmsprop": ["mean", "square", "velocity"]}.get(config.name, ["mean", "square"])
        self.slots = {name: torch.zeros_like(weights) for name in names}
        self.updates = self.reset_at = 0

    def step(self, step: int) -> Any:
        """Apply the gradient at the run's `step`. Returns its norm before clipping."""
        lr, count = to_device(self.schedule(step), self.weights.device)  # on MPS, new_full leaks
        self.updates += 1
        return self.apply(lr if self.weights.is_cuda else self.learning_rate(step), count)

    def reset(self) -> None:
        """Forget the moments, and so correct their bias anew."""
        self.reset_at = self.updates
        for slot in self.slots.values():
            slot.zero_()

    def clip_gradient(self) -> Tensor:
        """Returns its norm."""
        norm = torch.linalg.vector_norm(self.gradient)
        if self.max_norm == "auto":
            self.clip[1].clamp_(min=norm)
        if self.max_norm:
            self.gradient.mul_((self.clip[0] / (norm + 1e-6)).clamp_(max=1))
        return norm

    def adapt_clip(self) -> None:
        """A passing shock is cut down, so Adam's moments survive it. Large gradients that keep coming are part of a
        mean, as those of a rare prize are, and cutting them would bias it: the limit doubles until they pass.
        """
        if self.max_norm == "auto":
            limit, largest = self.clip.unbind()
            limit.copy_(torch.where(largest > limit, 2 * limit, 0.9 * limit).clamp(FIRST_CLIP, 1e15))
            largest.zero_()

    def schedule(self, step: int) -> np.ndarray:
        """All that `apply` takes which changes from one update to the next."""
        return np.array([self.learning_rate(step), self.updates - self.reset_at], np.float32)

    def apply(self, lr: Tensor | float, count: Tensor) -> Tensor:
        """It never waits for the device, so a graph can capture it. PyTorch's SGD and RMSprop would, for `lr`."""
        config, weights, gradient, slots = self.config, self.weights, self.gradient, self.slots
        norm = self.clip_gradient()
        if self._decayed is not None:
            weights.addcmul_(weights * (-lr * config.weight_decay), self._decayed)
        if config.name in ("adam", "adamw"):
            adam(
                *([weights], [gradient], [slots["mean"]], [slots["square"]], [], [count]),
                fused=True,
                capturable=weights.is_cuda,
                amsgrad=False,
                beta1=config.betas[0],
                beta2=config.betas[1],
                lr=lr,
                eps=config.eps,
                weight_decay=config.weight_decay if self._decayed is None else 0.0,
                decoupled_weight_decay=config.name == "adamw",
                maximize=False,
            )
            return norm
        change = gradient.add(weights, alpha=config.weight_decay) if config.weight_decay else gradient
        if config.name == "rmsprop":
            mean = slots["mean"].lerp_(change, 1 - config.decay)
            square = slots["square"].lerp_(change.square(), 1 - config.decay)
            variance = square.addcmul(mean, mean, value=-1).clamp_(min=0)  # a steady gradient's may round below 0
            change = change / variance.sqrt_().add_(config.eps)
        if config.momentum:
            change = slots["velocity"].mul_(config.momentum).add_(change)
        weights.sub_(change * lr)
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates, "reset_at": self.reset_at, **self.slots} | (
            {"clip": self.clip} if self.max_norm == "auto" else {}
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.updates, self.reset_at = state["updates"], state["reset_at"]
        if self.max_norm == "auto" and "clip" in state:
            self.clip.copy_(state["clip"])[0].clamp_(min=FIRST_CLIP)
        for name, slot in self.slots.items():
            slot[: len(state[name])].copy_(torch.as_tensor(state[name]))  # version 1 had none for an agent's modules
