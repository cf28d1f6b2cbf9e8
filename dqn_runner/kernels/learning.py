"""Stand-ins for `TorchValues` and `Autograd`, over a `KernelNetwork`."""

from collections.abc import Callable

import numpy as np
import torch

from dqn_runner.base.agent import Agent
from dqn_runner.envs.spec import ACTION_MASK, Observations
from dqn_runner.kernels.agents import LOSSES, Readout, Steps, readout
from dqn_runner.kernels.network import KernelNetwork
from dqn_runner.learning.gradient import Autograd, Update
from dqn_runner.learning.values import Values, greedy
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch


class KernelValues(Values):
    def __init__(self, network: KernelNetwork, readout: Readout) -> None:
        assert network.encoder is not None
        self._network, self._prepare, self._readout = network, network.encoder.prepare, readout
        self._obs: Observations | None = None

    def __call__(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray | None = None) -> np.ndarray:
        return self._readout(self._network.outputs(self._prepare(obs)))

    def greedy(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray) -> list[int]:
        """Envs update `obs` in place. So views are made once, as each costs about as much as a small layer."""
        if obs is not self._obs:
            x, first = self._prepare(obs), next(iter(obs.values()))
            self._obs, self._outputs = obs, self._network.blank_outputs(len(first))
            self._x = x if isinstance(x, np.ndarray) and np.may_share_memory(x, first) else None
            self._q = q if np.may_share_memory(q := self._readout(self._outputs), self._outputs) else None
        outputs = self._network.outputs(self._prepare(obs) if self._x is None else self._x, self._outputs)
        return greedy(self._readout(outputs) if self._q is None else self._q, obs.get(ACTION_MASK))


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
        loss = (losses * torch.from_numpy(batch.weights / np.float32(size))).sum()
        self._online.gradient.fill(0)
        with self._blaming(loss):
            found = torch.autograd.grad(loss, self._wanted, allow_unused=True)
        for view, gradient in zip(self._views, found, strict=False):
            if gradient is not None:  # of a part in PyTorch, or from `batch.online_network`
                view.add_(gradient)
        value = float(q[np.arange(size), batch.actions].sum()) / size
        return loss.item(), value, errors, {name: float(each) for name, each in metrics.items()}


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
            self._begun[id(batch.obs)] = steps = Steps(batch, self._online, rule.bootstraps)
            if busy() and rule.bootstraps and rule.target is not rule.online and not rule.target.stream:
                rule.next_outputs(steps)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        online, rule = self._online, self._rule
        steps = self._begun.pop(id(batch.obs), None) or Steps(batch, online, rule.bootstraps)
        arguments = rule.arguments(steps)
        outputs, kept = online.forward(steps.now)
        errors, delta = np.empty(len(outputs), np.float32), np.zeros(outputs.shape, np.float32)
        loss, q = rule.kernel(errors, delta, outputs, batch.actions, batch.weights, *arguments)
        online.backward(kept, delta)
        return loss, q, errors, {}
