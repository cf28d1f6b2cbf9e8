"""Stand-ins for `TorchValues` and `Autograd`, over a `KernelNetwork`."""

from collections.abc import Callable

import numpy as np
import torch

from dqn_runner.base.agent import Agent
from dqn_runner.envs.spec import Observations
from dqn_runner.kernels.agents import LOSSES, Readout, Steps, readout
from dqn_runner.kernels.network import KernelNetwork
from dqn_runner.learning.gradient import Autograd, Update
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch


class KernelValues:
    def __init__(self, network: KernelNetwork, readout: Readout) -> None:
        assert network.encoder is not None
        self._prepare, self._outputs, self._readout = network.encoder.prepare, network.outputs, readout

    def __call__(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray | None = None) -> np.ndarray:
        return self._readout(self._outputs(self._prepare(obs)))


class KernelAutograd(Autograd):
    """Any loss. It runs as it is written, on each update, and autograd goes back only as far as the kernels."""

    def __init__(
        self, agent: Agent, online: KernelNetwork, target: KernelNetwork, weights: Weights, prioritized: bool
    ) -> None:
        passes = {each.network: each for each in (online, target)}
        super().__init__(agent, online.network, target.network, weights, prioritized, stand_ins=passes)
        self._online, online.gradient = online, self.flat.numpy()
        self._wanted, self._readout = [*self._parameters, online.anchor], readout(agent)

    def warm_up(self, obs: Observations) -> None:
        if self._online.encoder is not None:
            outputs, tape = self._online.forward(self._online.prepare(obs))
            self._online.backward(tape, outputs)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        """As `Autograd`, with all but the agent's own code in NumPy, whose operations cost less."""
        steps, size = self.transitions(batch, step), len(batch.actions)
        losses, errors, metrics = self._checked_loss(steps, size)
        if self._readout:
            q = self._readout(steps.outputs.detach().numpy())
        else:
            q = self._agent.q_values(steps.outputs.detach()).numpy()
        shares = batch.weights / np.float32(size)
        self._online.gradient.fill(0)
        with self._blaming(losses):
            seed = torch.from_numpy(shares)
            found = torch.autograd.grad(
                losses if losses.ndim else losses.expand(size), self._wanted, seed, allow_unused=True
            )
        for view, gradient in zip(self._views, found, strict=False):
            if gradient is not None:  # of a part in PyTorch, or from `batch.online_network`
                view.add_(gradient)
        loss, value = (losses.detach().numpy() * shares).sum(), q[np.arange(size), batch.actions].sum() / size
        return float(loss), float(value), errors, {name: float(each) for name, each in metrics.items()}


class KernelGradient(KernelAutograd):
    """A built-in loss, with no PyTorch at all."""

    def __init__(
        self, agent: Agent, online: KernelNetwork, target: KernelNetwork, weights: Weights, prioritized: bool
    ) -> None:
        super().__init__(agent, online, target, weights, prioritized)
        self._rule = LOSSES[type(agent)](agent, online, target)
        self._begun: dict[int, Steps] = {}

    def begin(self, batch: Batch[np.ndarray], busy: Callable[[], bool]) -> None:
        rule = self._rule
        if busy():
            self._begun[id(batch)] = steps = Steps(batch, self._online, rule.bootstraps)
            if busy() and rule.bootstraps and rule.target is not rule.online and not rule.target.stream:
                rule.next_outputs(steps)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        online, rule = self._online, self._rule
        steps = self._begun.pop(id(batch), None) or Steps(batch, online, rule.bootstraps)
        arguments = rule.arguments(steps)
        outputs, kept = online.forward(steps.now)
        errors, delta = np.empty(len(outputs), np.float32), np.zeros(outputs.shape, np.float32)
        loss, q = rule.kernel(errors, delta, outputs, batch.actions, batch.weights, *arguments)
        online.backward(kept, delta)
        return loss, q, errors, {}
