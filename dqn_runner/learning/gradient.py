"""From a batch to the gradient of the agent's loss."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent, Transitions
from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.learning.values import to_device
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch, Sequences


class Gradient(Protocol):
    """The seam for fast paths: anything that fills `flat` as `Autograd` would."""

    flat: Tensor  # laid out like `Weights.flat`

    def __call__(self, batch: Batch[np.ndarray]) -> tuple[Any, Any, Any]:
        """The loss, the taken actions' mean value, and each step's error. They stay on the device."""


class Autograd:
    def __init__(
        self, agent: Agent, online: Network, target: Network, weights: Weights, amp: bool = False, compile: bool = False
    ) -> None:
        self._agent, self._online, self._target, self._amp = agent, online, target, amp
        self._double = agent.config.double and not agent.on_policy
        self._parameters, self._device = weights.parameters, weights.flat.device
        self.flat = torch.zeros_like(weights.flat)
        self._views = weights.views(self.flat)
        self._graphs = compile and self._device.type == "cuda"
        self._loss: Callable[[Batch[Tensor]], tuple[Tensor, Tensor, Tensor]] = self.loss
        if compile:
            self._loss = torch.compile(self.loss, dynamic=False, mode="reduce-overhead" if self._graphs else None)

    def __call__(self, batch: Batch[np.ndarray]) -> tuple[Tensor, Tensor, Tensor]:
        if self._graphs:
            torch.compiler.cudagraph_mark_step_begin()
        loss, q, errors = self._loss(self._move(batch))
        gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True, materialize_grads=True)
        torch._foreach_copy_(self._views, gradients)
        return loss.detach(), q, errors

    def loss(self, batch: Batch[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        transitions = self.transitions(batch)
        losses, errors = self._agent.loss(transitions)
        q = self._agent.q_values(transitions.outputs.detach()).gather(1, transitions.actions[:, None]).mean()
        return (losses * batch.weights).mean(), q, errors.detach()

    def transitions(self, batch: Batch[Tensor]) -> Transitions:
        steps, sequences = len(batch.actions), batch.sequences
        now: Any = slice(steps) if sequences is None else sequences.now
        after: Any = slice(steps, None) if sequences is None else sequences.next
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._amp, cache_enabled=False):
            if sequences is None:
                next_obs = {name: x[after] for name, x in batch.obs.items()}
                with torch.no_grad():
                    next_outputs = self._target(next_obs)[0]
                    next_choice = self._online(next_obs)[0] if self._double else next_outputs
                outputs = self._online({name: x[now] for name, x in batch.obs.items()})[0]
            else:
                layout = sequences.state, sequences.burn_in, sequences.lengths
                with torch.no_grad():
                    next_outputs = self._target.unroll(batch.obs, *layout)[after]
                unrolled = self._online.unroll(batch.obs, *layout)
                outputs = unrolled.index_select(0, now)
                next_choice = unrolled.detach()[after] if self._double else next_outputs
        masks: tuple[Tensor | None, Tensor | None] = None, None
        if (mask := batch.obs.get(ACTION_MASK)) is not None:
            mask = mask[0 if sequences is None else int(sequences.burn_in.sum()) :, 0]
            masks = mask[now], mask[after]
        return Transitions(
            outputs, batch.actions.long(), batch.returns, batch.discounts, next_outputs, next_choice, *masks
        )

    def _move(self, batch: Batch[np.ndarray]) -> Batch[Tensor]:
        def move(array: np.ndarray) -> Tensor:
            return to_device(array, self._device)

        obs = {name: move(array) for name, array in batch.obs.items()}
        sequences = None if batch.sequences is None else Sequences(*map(move, batch.sequences))
        return Batch(
            obs, move(batch.actions), move(batch.returns), move(batch.discounts), move(batch.weights), sequences
        )
