"""From a batch to the gradient of the agent's loss."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent
from dqn_runner.base.batch import Transitions
from dqn_runner.base.stream import to_device
from dqn_runner.learning.mistakes import OwnClassFailed, checked_loss
from dqn_runner.learning.transitions import Networks, SequenceSteps, Steps
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch, Sequences
from dqn_runner.system.targets import class_name

Update = tuple[Any, Any, Any, Mapping[str, Any]]
"""The loss, the taken actions' mean value, each step's error, and the loss's own metrics. They stay on the device."""


class Gradient(Protocol):
    """The seam for fast paths: anything that fills `flat` as `Autograd` would."""

    flat: Tensor  # laid out like `Weights.flat`

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update: ...

    def begin(self, batch: Batch[np.ndarray], busy: Callable[[], bool]) -> None:
        """While another thread is `busy` with earlier batches, it may do work on this one that needs no online weights.

        Whether it does must change no result.
        """


class Autograd:
    def __init__(
        self,
        agent: Agent,
        online: Network,
        target: Network,
        weights: Weights,
        prioritized: bool = False,
        amp: bool = False,
        compile: bool = False,
    ) -> None:
        self._agent, self._prioritized = agent, prioritized
        self._parameters, self._device = weights.parameters, weights.flat.device
        double = agent.config.double and target is not online
        self._networks = Networks(online, target, double, amp, self._device, class_name(agent))
        self.flat = torch.zeros_like(weights.flat)
        self._views = weights.views(self.flat)
        self._graphs = compile and self._device.type == "cuda"
        self._loss: Callable[[Batch[Tensor], Tensor], Update] = self.loss
        if compile:
            self._loss = torch.compile(self.loss, dynamic=False, mode="reduce-overhead" if self._graphs else None)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        if self._graphs:
            torch.compiler.cudagraph_mark_step_begin()
        loss, q, errors, metrics = self._loss(*self._move(batch, step))
        with self._blaming(loss):
            gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True, materialize_grads=True)
        torch._foreach_copy_(self._views, gradients)
        return loss.detach(), q, errors, metrics

    def begin(self, batch: Batch[np.ndarray], busy: Callable[[], bool]) -> None:
        pass

    def loss(self, batch: Batch[Tensor], step: Tensor) -> Update:
        transitions = self._view(batch, step)
        losses, errors, metrics = self._checked_loss(transitions, len(batch.actions))
        q = self._agent.q_values(transitions.outputs.detach()).gather(1, batch.actions.long()[:, None]).mean()
        return (losses * batch.weights).mean(), q, errors, metrics

    def _checked_loss(self, transitions: Transitions, size: int) -> tuple[Tensor, Tensor, dict[str, Any]]:
        return checked_loss(self._agent.loss(transitions), size, self._prioritized, self._networks.agent_name)

    @contextmanager
    def _blaming(self, loss: Tensor) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            advice = "" if loss.requires_grad else " It must depend on batch.outputs or batch.online_network."
            raise OwnClassFailed(
                f"The loss of {self._networks.agent_name} has no gradient: {error}.{advice}"
            ) from error

    def transitions(self, batch: Batch[np.ndarray], step: int) -> Transitions:
        return self._view(*self._move(batch, step))

    def _view(self, batch: Batch[Tensor], step: Tensor) -> Transitions:
        return (Steps if batch.sequences is None else SequenceSteps)(self._networks, batch, step)

    def _move(self, batch: Batch[np.ndarray], step: int) -> tuple[Batch[Tensor], Tensor]:
        def move(array: np.ndarray) -> Tensor:
            return to_device(array, self._device)

        obs = {name: move(array) for name, array in batch.obs.items()}
        sequences, host = None, torch.from_numpy
        if batch.sequences is not None:  # its lengths decide shapes, so they stay on the host
            state, burn_in, lengths, now, following = batch.sequences
            sequences = Sequences(move(state), host(burn_in), host(lengths), move(now), move(following))
        actions, returns, discounts, weights = map(move, batch[1:5])
        return Batch(obs, actions, returns, discounts, weights, sequences), move(np.array(step))
