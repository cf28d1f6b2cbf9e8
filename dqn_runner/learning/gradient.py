"""From a batch to the gradient of the agent's loss."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent
from dqn_runner.base.batch import Transitions
from dqn_runner.base.stream import to_device
from dqn_runner.errors import OwnClassFailed, RunError, brief
from dqn_runner.learning.augment import augmented
from dqn_runner.learning.frames import DeviceFrames
from dqn_runner.learning.mistakes import checked_loss
from dqn_runner.learning.transitions import Networks, SequenceSteps, Steps
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import WINDOW_OBS, Batch, Sequences, under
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
        frames: DeviceFrames | None = None,
        images: Collection[str] = (),
    ) -> None:
        """With `frames`, a batch gives rows in place of the observations that those hold. `images` are augmented."""
        self._frames, self._images = frames, images
        self.agent, self._prioritized = agent, prioritized
        self._parameters, self._device = weights.parameters, weights.flat.device
        double = agent.config.double and target is not online
        self.networks = Networks(online, target, double, amp, self._device, class_name(agent))
        self.flat = torch.zeros_like(weights.flat)
        self._views = weights.views(self.flat)
        self._loss: Callable[[Batch[Tensor], Tensor], Update] = self.loss
        self._compiler_faults: tuple[type[Exception], ...] = ()
        if compile:
            from torch._dynamo.exc import ShortenTraceback  # what a back end raises; it is slow to import

            self._loss, self._compiler_faults = torch.compile(self.loss, dynamic=False), (ShortenTraceback,)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        return self.on_device(*self._move(batch, step))

    def on_device(self, batch: Batch[Tensor], step: Tensor) -> Update:
        with self._compiling():
            loss, q, errors, metrics = self._loss(self._gathered(batch), step)
        with self._blaming(loss), self._compiling():
            gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True, materialize_grads=True)
        torch._foreach_copy_(self._views, gradients)
        return loss.detach(), q, errors, metrics

    def begin(self, batch: Batch[np.ndarray], busy: Callable[[], bool]) -> None:
        pass

    def loss(self, batch: Batch[Tensor], step: Tensor) -> Update:
        transitions = self._view(batch, step)
        losses, errors, metrics = self._checked_loss(transitions, len(batch.actions))
        q = self.agent.q_values(transitions.outputs.detach()).gather(1, batch.actions.long()[:, None])
        q = q.mean() if batch.real is None else (q[:, 0] * batch.real).sum() / batch.real.sum()
        return (losses * batch.weights).mean(), q, errors, metrics

    def _checked_loss(self, transitions: Transitions, size: int) -> tuple[Tensor, Tensor, dict[str, Any]]:
        return checked_loss(self.agent.loss(transitions), size, self._prioritized, self.networks.agent_name)

    @contextmanager
    def _compiling(self) -> Iterator[None]:
        try:
            yield
        except self._compiler_faults as error:
            raise RunError(
                f"torch.compile failed on the loss of {self.networks.agent_name}. Set compile=auto, or resume with it. "
                f"The cause: {brief(error).partition(' Set TORCHDYNAMO')[0][:500]}"
            ) from error

    @contextmanager
    def _blaming(self, loss: Tensor) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            advice = "" if loss.requires_grad else " It must depend on batch.outputs or batch.online_network."
            raise OwnClassFailed(f"The loss of {self.networks.agent_name} has no gradient: {error}.{advice}") from error

    def transitions(self, batch: Batch[np.ndarray], step: int) -> Transitions:
        moved, now = self._move(batch, step)
        return self._view(self._gathered(moved), now)

    def _gathered(self, batch: Batch[Tensor]) -> Batch[Tensor]:
        if self._frames is None and not self._images:
            return batch
        obs, ahead = map(self._seen, (batch.obs, under(WINDOW_OBS, batch.columns)))
        return batch._replace(
            obs=obs, columns=(batch.columns or {}) | {WINDOW_OBS + name: x for name, x in ahead.items()}
        )

    def _seen(self, obs: dict[str, Tensor]) -> dict[str, Tensor]:
        obs = self._frames.gather(obs) if self._frames else obs
        return augmented(obs, self._images, self.agent.augment_stream) if self._images else obs

    def _view(self, batch: Batch[Tensor], step: Tensor) -> Transitions:
        return (Steps if batch.sequences is None else SequenceSteps)(self.networks, batch, step)

    def _move(self, batch: Batch[np.ndarray], step: int) -> tuple[Batch[Tensor], Tensor]:
        def move(array: np.ndarray) -> Tensor:
            return to_device(array, self._device)

        obs = {name: move(array) for name, array in batch.obs.items()}
        sequences, host = None, torch.from_numpy
        if isinstance(batch.sequences, Sequences):  # its lengths decide shapes, so they stay on the host
            state, burn_in, lengths, now, following = batch.sequences
            sequences = Sequences(move(state), host(burn_in), host(lengths), move(now), move(following))
        actions, returns, discounts, weights = map(move, batch[1:5])
        columns = {name: move(array) for name, array in (batch.columns or {}).items()}
        return Batch(obs, actions, returns, discounts, weights, sequences, None, columns), move(np.array(step))
