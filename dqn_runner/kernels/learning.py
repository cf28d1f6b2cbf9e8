"""Stand-ins for `TorchValues` and `Autograd`, over a `KernelNetwork`."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent
from dqn_runner.envs.spec import ACTION_MASK, Observations
from dqn_runner.kernels.agents import LOSSES, Readout, Steps
from dqn_runner.kernels.network import KernelNetwork
from dqn_runner.learning.gradient import Autograd, Update
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch

_NO_MASK = np.ones((0, 1, 0), bool)


class KernelValues:
    def __init__(self, network: KernelNetwork, readout: Readout) -> None:
        assert network.encoder is not None
        self._prepare, self._forward, self._readout = network.encoder.prepare, network.forward, readout

    def __call__(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray | None = None) -> np.ndarray:
        return self._readout(self._forward(self._prepare(obs))[0])


class KernelAutograd(Autograd):
    """Any loss. It runs as it is written, on each update, and autograd goes back only as far as the kernels."""

    def __init__(
        self, agent: Agent, online: KernelNetwork, target: KernelNetwork, weights: Weights, prioritized: bool
    ) -> None:
        passes = {each.network: each for each in (online, target)}
        super().__init__(agent, online.network, target.network, weights, prioritized, stand_ins=passes)
        self._online, online.gradient = online, self.flat.numpy()

    def warm_up(self, obs: Observations) -> None:
        if self._online.encoder is not None:
            outputs, tape = self._online.forward(self._online.prepare(obs))
            self._online.backward(tape, outputs)

    def _backward(self, loss: Tensor) -> None:
        self.flat.zero_()
        wanted: Sequence[Tensor] = [self._online.anchor, *self._parameters]
        for view, gradient in zip(self._views, torch.autograd.grad(loss, wanted, allow_unused=True)[1:], strict=True):
            if gradient is not None:  # of a part in PyTorch, or from `batch.online_network`
                view.add_(gradient)


class KernelGradient(KernelAutograd):
    """A built-in loss, with no PyTorch at all."""

    def __init__(
        self, agent: Agent, online: KernelNetwork, target: KernelNetwork, weights: Weights, prioritized: bool
    ) -> None:
        super().__init__(agent, online, target, weights, prioritized)
        self._kernel = LOSSES[type(agent)](agent, online, target)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        online, obs, size = self._online, batch.obs, len(batch.actions)
        mask = obs.get(ACTION_MASK)
        masks = (_NO_MASK, _NO_MASK) if mask is None else (mask[:size], mask[size:])
        steps = Steps(batch, online.prepare(obs, slice(size)), partial(online.prepare, obs, slice(size, None)), *masks)
        (loss, q, errors, delta), tape = self._kernel(steps)
        online.backward(tape, delta)
        return loss, q, errors, {}
