"""Updating: from what a memory holds to new weights. Nothing here touches an env."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dqn_runner.base.agent import Agent, defined_in
from dqn_runner.base.stream import to_device
from dqn_runner.config.schema import AgentConfig
from dqn_runner.errors import RunError, caution
from dqn_runner.learning.frames import DeviceFrames
from dqn_runner.learning.gradient import Autograd
from dqn_runner.learning.optimizer import CLIP_WINDOW
from dqn_runner.learning.schedules import crossed
from dqn_runner.learning.units import Units
from dqn_runner.learning.updater import Updater
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Keys, Replay
from dqn_runner.replay.rollout import Rollout
from dqn_runner.system.targets import class_name

MOST_LATE = 8  # updates whose priorities may wait; a longer round sets them as it goes


class Learner(ABC):
    memory: Replay | Rollout

    def __init__(
        self,
        config: AgentConfig,
        weights: Weights,
        target: Weights | None,
        updater: Updater,
        units: Units | None,
        frames: DeviceFrames | None,
    ) -> None:
        self.config, self.weights, self.target = config, weights, target
        self.updater, self.gradient, self.optimizer = updater, updater.gradient, updater.optimizer
        self.units, self.frames = units, frames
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
        if self.units:
            self.units.refresh()
        yield

    def _wait(self) -> None:  # noqa: B027
        """Until no update is running."""

    def _on_device(self) -> Collection[str]:
        """The fields that a batch need only give the rows of."""
        if self.frames is None:
            return ()
        self.frames.catch_up()
        return self.frames.names

    def _fit_units(self, batch: Batch[np.ndarray]) -> None:
        if self.units and self.units.observe(batch):
            self._wait()
            self.units.apply()

    def _update(self, batch: Batch[np.ndarray], step: int) -> Any:
        loss, q, errors, metrics, norm = self.updater(batch, step)
        if self.optimizer.updates % CLIP_WINDOW == 0:
            self.optimizer.adapt_clip()
        self._norm += norm
        self._loss += loss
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
            "units": self.units and self.units.state_dict(),
            "sums": [float(self._loss), float(self._q), float(self._norm), self._count],
            "own_sums": {name: (float(total), count) for name, (total, count) in self._own.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights.load_state_dict(state["online"])
        if self.target is not None:
            self.target.load_state_dict(state["target"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.units and state.get("units"):
            self.units.load_state_dict(state["units"])
        self._loss, self._q, self._norm, self._count = state["sums"]
        self._own = dict(state.get("own_sums", {}))
        if self.frames is not None:
            self.frames.forget()


class ReplayLearner(Learner):
    memory: Replay

    def __init__(self, replay: Replay, *parts: Any, late: bool = False) -> None:
        """With `late`, a round's priorities are set at the start of the next, so that nothing waits for a device."""
        super().__init__(*parts)
        self.memory, self._late = replay, late
        self._priorities: list[tuple[Keys, Any]] = []

    def learn(self, before: int, step: int) -> None:
        config = self.config
        rounds = crossed(max(before, config.learning_starts), step, config.train_every)
        self._round(config.updates * rounds if rounds and len(self.memory) else 0, before, step)
        train, target = config.train_every or 1, config.target_every or 1
        self.due = step + min(train - step % train, target - step % target)

    def _sample(self, step: int, by_row: Collection[str] = ()) -> tuple[Batch[np.ndarray], Keys]:
        """An action that was greedy when it was played may be a blunder now, and the cut does not know.

        That costs a return little, until one blunder can outweigh all ordinary rewards. Then each is cut at once.
        """
        if self.units and self.units.outsized and self.memory.config.cut:
            self.memory.n_step = 1
        return self.memory.sample(self.config.batch_size, step, by_row)

    def _round(self, count: int, before: int, step: int) -> None:
        self._make_updates(count, step)
        self._move_target(before, step)

    def _make_updates(self, count: int, step: int) -> None:
        by_row = self._on_device() if self.frames and count else ()
        for i in range(count):
            if self._priorities and i % MOST_LATE == 0:
                self._settle()
            batch, keys = self._sample(step, by_row)
            if self.units:
                self._fit_units(batch)
            errors = self._update(batch, step)
            if self.memory.config.prioritized and self._late:
                self._priorities.append((keys, errors.clone()))  # a graph writes its next errors over these
            elif self.memory.config.prioritized:
                self.memory.update_priorities(keys, _on_host(errors))

    def _settle(self) -> None:
        """Set the priorities that are waiting."""
        self._wait()
        for keys, errors in self._priorities:
            self.memory.update_priorities(keys, _on_host(errors))
        self._priorities = []

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "priorities": [(keys, _on_host(errors)) for keys, errors in self._priorities]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.due = 0
        waiting = state.get("overlap", {}).get("priorities") or state.get("priorities", ())  # version 1 had the first
        self._priorities = [(Keys(*map(np.asarray, keys)), errors) for keys, errors in waiting]


def _on_host(errors: Any) -> np.ndarray:
    return errors.float().cpu().numpy() if torch.is_tensor(errors) else errors


class RolloutLearner(Learner):
    memory: Rollout
    gradient: Autograd

    def __init__(self, rollout: Rollout, agent: Agent, rng: np.random.Generator, *parts: Any) -> None:
        super().__init__(*parts)
        self.memory, self._agent, self._rng = rollout, agent, rng
        self._has_own_returns = defined_in(agent, "rollout_returns") is not Agent

    def learn(self, before: int, step: int) -> None:
        if self.memory.full:
            batch, continues = self.memory.take(1 if self._has_own_returns else None, self._on_device())
            if batch.weights.any():
                self._learn_from(batch, continues, step)
        self._move_target(before, step)

    def _learn_from(self, batch: Batch[np.ndarray], continues: np.ndarray, step: int) -> None:
        self._fit_units(_played(batch))
        batch = _played(self._with_own_returns(batch, continues, step) if self._has_own_returns else batch)
        epochs, minibatches = self._agent.rollout_passes()
        size = len(batch.actions)
        for _ in range(epochs):
            if minibatches == 1:
                self._update(batch, step)
                continue
            for chosen in np.array_split(self._rng.permutation(size), min(minibatches, size)):
                self._update(batch.select(chosen), step)

    def _with_own_returns(self, batch: Batch[np.ndarray], continues: np.ndarray, step: int) -> Batch[np.ndarray]:
        steps = self.gradient.transitions(batch, step)
        with torch.no_grad():
            returns = self._agent.rollout_returns(steps, to_device(continues, steps.returns.device))
        if getattr(returns, "shape", None) != continues.shape:
            raise RunError(f"{class_name(self._agent)}.rollout_returns must give a tensor of {continues.shape}.")
        return batch._replace(returns=returns.float().flatten().cpu().numpy(), discounts=0 * batch.discounts)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "shuffling": self._rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._rng.bit_generator.state = state.get("shuffling", self._rng.bit_generator.state)


def _played(rollout: Batch[np.ndarray]) -> Batch[np.ndarray]:
    """Without the stand-ins for the steps that a vector env spent on resets."""
    return rollout if rollout.weights.all() else rollout.select(rollout.weights.nonzero()[0])
