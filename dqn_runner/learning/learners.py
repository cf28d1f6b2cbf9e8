"""Updating: from what a memory holds to new weights. Nothing here touches an env."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dqn_runner.base.agent import Agent, defined_in
from dqn_runner.config.schema import AgentConfig
from dqn_runner.errors import RunError, caution
from dqn_runner.learning.gradient import Autograd, Gradient
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.learning.schedules import crossed
from dqn_runner.learning.units import ValueUnit
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Keys, Replay
from dqn_runner.replay.rollout import Rollout
from dqn_runner.system.targets import class_name


class Learner(ABC):
    memory: Replay | Rollout

    def __init__(
        self,
        config: AgentConfig,
        weights: Weights,
        target: Weights | None,
        gradient: Gradient,
        optimizer: Optimizer,
        unit: ValueUnit | None = None,
    ) -> None:
        self.config, self.weights, self.target = config, weights, target
        self.gradient, self.optimizer = gradient, optimizer
        self.unit = unit
        self.due = 0  # `learn` has nothing to do before this step
        # Sums since the last log. They stay on the device, so that no update waits for it.
        self._loss: Any = 0.0
        self._q: Any = 0.0
        self._norm: Any = 0.0
        self._count = 0
        self._own: dict[str, tuple[Any, int]] = {}  # the loss's own metrics, each with its count

    @abstractmethod
    def learn(self, before: int, step: int) -> None:
        """Do whatever fell due as the run went from `before` to `step`."""

    @contextmanager
    def learning(self) -> Iterator[None]:
        """Surrounds calls of `learn`. Once it is left, every update that they began has been made."""
        if self.unit:
            self.unit.refresh()
        yield

    def _wait(self) -> None:  # noqa: B027
        """Until no update is running."""

    def _fit_unit(self, batch: Batch[np.ndarray]) -> None:
        if self.unit and self.unit.is_outgrown(batch):
            self._wait()
            self.unit.fit(batch)

    def _update(self, batch: Batch[np.ndarray], step: int) -> Any:
        loss, q, errors, metrics = self.gradient(self.unit.weighted(batch) if self.unit else batch, step)
        self._norm += self.optimizer.step(step)
        self._loss += loss * self.unit.size**2 if self.unit else loss
        self._q += q
        self._count += 1
        for name, value in metrics.items():
            total, count = self._own.get(name, (0.0, 0))
            self._own[name] = total + value, count + 1
        return errors

    def _move_target(self, before: int, step: int) -> None:
        if self.target is not None:
            for _ in range(crossed(before, step, self.config.target_every)):
                self.target.follow(self.weights, self.config.target_tau)

    def metrics(self, step: int) -> dict[str, float]:
        """Means over the updates since the last call."""
        values = {}
        if self._count:
            sums = {"loss": self._loss, "q_mean": self._q, "grad_norm": self._norm}
            values = {name: float(total) / self._count for name, total in sums.items()}
            values["learning_rate"] = self.optimizer.learning_rate(step)
        for name, (total, count) in self._own.items():
            if math.isfinite(mean := float(total) / count):
                values[name] = mean
            else:
                caution(f"The loss's metric '{name}' is left out where it is {mean}.")
        self._loss = self._q = self._norm = 0.0
        self._count, self._own = 0, {}
        return values

    def state_dict(self) -> dict[str, Any]:
        return {
            "online": self.weights.state_dict(),
            "target": self.target and self.target.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "sums": [float(self._loss), float(self._q), float(self._norm), self._count],
            "own_sums": {name: (float(total), count) for name, (total, count) in self._own.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights.load_state_dict(state["online"])
        if self.target is not None:
            self.target.load_state_dict(state["target"])
        self.optimizer.load_state_dict(state["optimizer"])
        self._loss, self._q, self._norm, self._count = state["sums"]
        self._own = dict(state.get("own_sums", {}))


class ReplayLearner(Learner):
    memory: Replay

    def __init__(self, replay: Replay, *parts: Any) -> None:
        super().__init__(*parts)
        self.memory = replay

    def learn(self, before: int, step: int) -> None:
        config = self.config
        rounds = crossed(max(before, config.learning_starts), step, config.train_every) if len(self.memory) else 0
        self._round(config.updates * rounds, before, step)
        train, target = config.train_every or 1, config.target_every or 1
        self.due = step + min(train - step % train, target - step % target)

    def _round(self, count: int, before: int, step: int) -> None:
        self._make_updates(count, step)
        self._move_target(before, step)

    def _make_updates(self, count: int, step: int) -> None:
        for _ in range(count):
            batch, keys = self.memory.sample(self.config.batch_size, step)
            self._fit_unit(batch)
            errors = self._update(batch, step)
            if self.memory.config.prioritized:
                self._prioritize(keys, errors)

    def _prioritize(self, keys: Keys, errors: Any) -> None:
        self.memory.update_priorities(keys, errors.float().cpu().numpy() if torch.is_tensor(errors) else errors)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.due = 0


class RolloutLearner(Learner):
    memory: Rollout
    gradient: Autograd

    def __init__(self, rollout: Rollout, agent: Agent, rng: np.random.Generator, *parts: Any) -> None:
        super().__init__(*parts)
        self.memory, self._agent, self._rng = rollout, agent, rng
        self._has_own_returns = defined_in(agent, "rollout_returns") is not Agent

    def learn(self, before: int, step: int) -> None:
        if self.memory.full:
            batch, continues = self.memory.take(n=1 if self._has_own_returns else None)
            self._fit_unit(batch)
            if self._has_own_returns:
                batch = self._with_own_returns(batch, continues, step)
            epochs, minibatches = self._agent.rollout_passes()
            for _ in range(epochs):
                if minibatches == 1:
                    self._update(batch, step)
                    continue
                for chosen in np.array_split(self._rng.permutation(len(batch.actions)), minibatches):
                    self._update(batch.select(chosen), step)
        self._move_target(before, step)

    def _with_own_returns(self, batch: Batch[np.ndarray], continues: np.ndarray, step: int) -> Batch[np.ndarray]:
        steps = self.gradient.transitions(batch, step)
        with torch.no_grad():
            returns = self._agent.rollout_returns(steps, torch.from_numpy(continues).to(steps.returns.device))
        if getattr(returns, "shape", None) != continues.shape:
            raise RunError(f"{class_name(self._agent)}.rollout_returns must give a tensor of {continues.shape}.")
        return batch._replace(returns=returns.float().flatten().cpu().numpy(), discounts=0 * batch.discounts)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "shuffling": self._rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._rng.bit_generator.state = state.get("shuffling", self._rng.bit_generator.state)
