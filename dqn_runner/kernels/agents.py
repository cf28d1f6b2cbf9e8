"""Which kernel stands in for an agent's values and for its loss.

A loss has one only for the very class that it was written for. A subclass, whatever it changes, goes through autograd.
Networks run in the order in which the plain loss reads them, so noisy layers draw the same noise on both paths.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from dqn_runner.agents.c51 import C51
from dqn_runner.agents.cql import CQL
from dqn_runner.agents.dqn import DQN
from dqn_runner.agents.munchausen import Munchausen
from dqn_runner.agents.pqn import PQN
from dqn_runner.agents.qr import QR
from dqn_runner.base.agent import Agent, as_shipped
from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.kernels import losses
from dqn_runner.kernels.network import KernelNetwork
from dqn_runner.replay.batch import Batch
from dqn_runner.system.compiling import bound

NO_MASK = np.ones((0, 1, 0), bool)  # every action is allowed


class Readout:
    """From a network's outputs to its values. With no kernel, they are the outputs themselves."""

    def __init__(self, kernel: Callable[..., None] | None = None, *settings: Any) -> None:
        self._kernel, self._settings = kernel, settings

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        if self._kernel is None:
            return outputs[:, :, 0]
        self._kernel(outputs, *self._settings, q := np.empty(outputs.shape[:2], np.float32))
        return q

    def bind(self, outputs: np.ndarray) -> tuple[np.ndarray, list[Callable[[], None]]]:
        """The values, and the calls that make them those of whatever `outputs` holds."""
        q = self(outputs)
        return q, [bound(self._kernel, outputs, *self._settings, q)] if self._kernel else []


def readout(agent: Agent) -> Readout | None:
    """`q_values` in NumPy, if the agent acts as a built-in one does."""

    def inherits(kind: type, *names: str) -> bool:
        methods = (*names, "q_values", "training_values")
        same = all(getattr(getattr(agent, name), "__func__", None) is getattr(kind, name) for name in methods)
        return same and as_shipped(agent, methods)

    if isinstance(agent, C51) and inherits(C51, "atoms"):
        atoms = agent.atoms(torch.device("cpu")).numpy()
        return Readout(losses.expectations, atoms)
    if inherits(QR):
        return Readout(losses.means)
    if isinstance(agent, DQN) and inherits(DQN) and agent.head_shape(1) == (1, 1):
        return Readout(losses.unsquashed if agent.config.squash else None)
    return None


def has_loss_kernel(agent: Agent) -> bool:
    methods = ("loss", "target", "bootstrap", "squashed", "soft_value")
    return type(agent) in LOSSES and readout(agent) is not None and as_shipped(agent, methods)


class Steps:
    """A batch with its observations prepared, and the target network's outputs once they are known."""

    next_outputs: np.ndarray | None = None

    def __init__(self, batch: Batch[np.ndarray], network: KernelNetwork, bootstraps: bool) -> None:
        self.batch, size, mask = batch, len(batch.actions), batch.obs.get(ACTION_MASK)
        self.now = network.prepare(batch.obs, slice(size))
        self.next = network.prepare(batch.obs, slice(size, None)) if bootstraps else None
        self.mask, self.next_mask = (NO_MASK, NO_MASK) if mask is None else (mask[:size], mask[size:])


class KernelLoss:
    """`kernel` is one of `losses`, and `arguments` gives what it takes after the steps' weights."""

    kernel: Callable[..., losses.Result]
    bootstraps = True

    def __init__(self, agent: Any, online: KernelNetwork, target: KernelNetwork) -> None:
        self.config, self.online, self.target = agent.config, online, target
        self.double = agent.config.double and target is not online
        self.values: Any = readout(agent)

    def arguments(self, steps: Steps) -> tuple[Any, ...]:
        raise NotImplementedError

    def next_outputs(self, steps: Steps) -> np.ndarray:
        if steps.next_outputs is None:
            steps.next_outputs = self.target.outputs(steps.next)
        return steps.next_outputs

    def bootstrap(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """The target network's outputs at the next step, and the values that choose among them."""
        outputs = self.next_outputs(steps)
        return outputs, self.values(self.online.outputs(steps.next) if self.double else outputs)


class _DQN(KernelLoss):
    def __init__(self, agent: Any, online: KernelNetwork, target: KernelNetwork) -> None:
        super().__init__(agent, online, target)
        self.kernel, self._flags = losses.regression, (agent.config.loss == "huber", agent.config.squash)

    def arguments(self, steps: Steps) -> tuple[Any, ...]:
        return self.targets(steps), *self._flags

    def targets(self, steps: Steps) -> np.ndarray:
        (outputs, choice), batch = self.bootstrap(steps), steps.batch
        q_next, targets = self.values(outputs) if self.double else choice, np.empty(len(choice), np.float32)
        losses.greedy_targets(q_next, choice, steps.next_mask, batch.returns, batch.discounts, targets)
        return targets


class _PQN(_DQN):
    bootstraps = False

    def targets(self, steps: Steps) -> np.ndarray:
        return steps.batch.returns


class _CQL(_DQN):
    def __init__(self, agent: Any, online: KernelNetwork, target: KernelNetwork) -> None:
        super().__init__(agent, online, target)
        self.kernel, self._scale = losses.conservative, 0.0 if agent.config.scale == "auto" else agent.config.scale

    def arguments(self, steps: Steps) -> tuple[Any, ...]:
        return self.targets(steps), *self._flags, steps.mask, self.config.alpha, self._scale


class _Munchausen(_DQN):
    def targets(self, steps: Steps) -> np.ndarray:
        batch, config = steps.batch, self.config
        q, q_next = self.values(self.target.outputs(steps.now)), self.values(self.next_outputs(steps))
        given = q, steps.mask, q_next, steps.next_mask, batch.actions, batch.returns, batch.discounts
        targets = np.empty(len(q), np.float32)
        losses.munchausen_targets(*given, config.temperature, config.alpha, config.clip, targets)
        return targets


class _Distributional(KernelLoss):
    def __init__(self, agent: Any, online: KernelNetwork, target: KernelNetwork) -> None:
        super().__init__(agent, online, target)
        self._settings: tuple[Any, ...]
        if isinstance(agent, C51):
            self.kernel, self._settings = losses.cross_entropy, (agent.atoms(torch.device("cpu")).numpy(),)
        else:
            levels = (np.arange(count := agent.config.quantiles, dtype=np.float32) + 0.5) / count
            self.kernel, self._settings = losses.quantile_huber, (levels, agent.config.kappa)

    def arguments(self, steps: Steps) -> tuple[Any, ...]:
        return *self.bootstrap(steps), steps.next_mask, steps.batch.returns, steps.batch.discounts, *self._settings


LOSSES: dict[type, type[KernelLoss]] = {
    DQN: _DQN,
    PQN: _PQN,
    CQL: _CQL,
    Munchausen: _Munchausen,
    C51: _Distributional,
    QR: _Distributional,
}
