"""Which kernel stands in for an agent's values and for its loss.

A loss has one only for the very class that it was written for. A subclass, whatever it changes, goes through autograd.
Networks run in the order in which the plain loss reads them, so noisy layers draw the same noise on both paths.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn_runner.agents.c51 import C51
from dqn_runner.agents.dqn import DQN
from dqn_runner.agents.munchausen import Munchausen
from dqn_runner.agents.pqn import PQN
from dqn_runner.agents.qr import QR
from dqn_runner.base.agent import Agent
from dqn_runner.kernels import losses
from dqn_runner.kernels.network import KernelNetwork
from dqn_runner.replay.batch import Batch

Readout = Callable[[np.ndarray], np.ndarray]


def readout(agent: Agent) -> Readout | None:
    """`q_values` in NumPy, if the agent acts as a built-in one does."""

    def inherits(kind: type, *names: str) -> bool:
        methods = (*names, "q_values", "training_values")
        return all(getattr(getattr(agent, name, None), "__func__", None) is getattr(kind, name) for name in methods)

    if isinstance(agent, C51) and inherits(C51, "atoms"):
        atoms = agent.atoms(torch.device("cpu")).numpy()
        return lambda outputs: losses.expectations(outputs, atoms)
    if inherits(QR):
        return losses.means
    if isinstance(agent, DQN) and inherits(DQN) and agent.head_shape(1) == (1, 1):
        return losses.unsquashed if agent.config.squash else lambda outputs: outputs[:, :, 0]
    return None


class Steps(NamedTuple):
    """A batch, with its observations prepared on request."""

    batch: Batch[np.ndarray]
    now: Any
    prepare_next: Callable[[], Any]
    mask: np.ndarray  # empty if every action is allowed
    next_mask: np.ndarray


class KernelLoss:
    """Calling it returns what a kernel of `losses` does, and the tape of the pass that the gradient belongs to."""

    def __init__(self, agent: Any, online: KernelNetwork, target: KernelNetwork) -> None:
        self.config, self.online, self.target = agent.config, online, target
        self.double = agent.config.double and target is not online
        self.values: Any = readout(agent)

    def __call__(self, steps: Steps) -> tuple[losses.Result, Any]:
        raise NotImplementedError

    def bootstrap(self, steps: Steps) -> tuple[np.ndarray, np.ndarray]:
        """The target network's outputs at the next step, and the values that choose among them."""
        following = steps.prepare_next()
        outputs = self.target.forward(following)[0]
        return outputs, self.values(self.online.forward(following)[0] if self.double else outputs)


class _DQN(KernelLoss):
    def targets(self, steps: Steps) -> np.ndarray:
        outputs, choice = self.bootstrap(steps)
        q_next = self.values(outputs) if self.double else choice
        return losses.greedy_targets(q_next, choice, steps.next_mask, steps.batch.returns, steps.batch.discounts)

    def __call__(self, steps: Steps) -> tuple[losses.Result, Any]:
        targets, batch, config = self.targets(steps), steps.batch, self.config
        outputs, tape = self.online.forward(steps.now)
        huber = config.loss == "huber"
        return losses.regression(outputs, batch.actions, batch.weights, targets, huber, config.squash), tape


class _PQN(_DQN):
    def targets(self, steps: Steps) -> np.ndarray:
        return steps.batch.returns


class _Munchausen(_DQN):
    def targets(self, steps: Steps) -> np.ndarray:
        batch, config = steps.batch, self.config
        q, q_next = (self.values(self.target.forward(x)[0]) for x in (steps.now, steps.prepare_next()))
        soft = losses.soft_values(q, steps.mask, config.temperature)
        rewards = losses.munchausen_rewards(q, soft, batch.actions, batch.returns, config.alpha, config.clip)
        return rewards + batch.discounts * losses.soft_values(q_next, steps.next_mask, config.temperature)


class _Distributional(KernelLoss):
    def __init__(self, agent: Any, online: KernelNetwork, target: KernelNetwork) -> None:
        super().__init__(agent, online, target)
        self._settings: tuple[Any, ...]
        if isinstance(agent, C51):
            self._kernel, self._settings = losses.cross_entropy, (agent.atoms(torch.device("cpu")).numpy(),)
        else:
            levels = (np.arange(count := agent.config.quantiles, dtype=np.float32) + 0.5) / count
            self._kernel, self._settings = losses.quantile_huber, (levels, agent.config.kappa)

    def __call__(self, steps: Steps) -> tuple[losses.Result, Any]:
        batch, ahead = steps.batch, self.bootstrap(steps)
        outputs, tape = self.online.forward(steps.now)
        following = *ahead, steps.next_mask, batch.returns, batch.discounts
        return self._kernel(outputs, batch.actions, batch.weights, *following, *self._settings), tape


LOSSES: dict[type, type[KernelLoss]] = {
    DQN: _DQN,
    PQN: _PQN,
    Munchausen: _Munchausen,
    C51: _Distributional,
    QR: _Distributional,
}
