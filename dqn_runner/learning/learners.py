"""Updating: from what a memory holds to new weights. Nothing here touches an env."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dqn_runner.base.agent import Agent, has_hook
from dqn_runner.base.resets import shrink_and_perturb, since_reset
from dqn_runner.base.stream import to_device
from dqn_runner.errors import RunError, caution
from dqn_runner.learning.frames import DeviceFrames
from dqn_runner.learning.gradient import Autograd
from dqn_runner.learning.hooks import LearnerView
from dqn_runner.learning.mistakes import checked_horizon
from dqn_runner.learning.optimizer import CLIP_WINDOW
from dqn_runner.learning.schedules import crossed
from dqn_runner.learning.units import Units
from dqn_runner.learning.updater import Updater
from dqn_runner.networks.network import Network
from dqn_runner.networks.own import held_apart
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Keys, Replay
from dqn_runner.replay.rollout import Rollout
from dqn_runner.system.plain import plain_copy
from dqn_runner.system.targets import class_name

PRETRAINING_TARGET = 100  # updates between copies, while there are no steps to count
MOST_LATE = 8  # updates whose priorities may wait; a longer round sets them as it goes


class Learner(ABC):
    memory: Replay | Rollout

    def __init__(
        self,
        agent: Agent,
        weights: Weights,
        target: Weights | None,
        updater: Updater,
        units: Units | None,
        frames: DeviceFrames | None,
        fresh_network: Callable[[], Network],
    ) -> None:
        self._fresh_network = fresh_network
        self.agent, self.config, self.weights, self.target = agent, agent.config, weights, target
        self._horizon: Any = None  # as the agent last gave it
        self._calls_agent = has_hook(agent, "after_update") or agent.config.resets.every > 0
        self._counts_updates = agent.config.target_clock == "updates"
        self._is_new = True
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
        if self._counts_updates:
            self._move_target(self.optimizer.updates - 1, self.optimizer.updates)
        if self._calls_agent:
            self._after_update(step)
        if self._is_new:
            self._is_new = False
            self._check_modules()
        return errors

    def _after_update(self, step: int) -> None:
        both: Any = self.weights, self.target or self.weights
        updates, resets = self.optimizer.updates, self.config.resets
        view = LearnerView(updates, step, both[0].network, both[1].network, self.optimizer.reset, self._fresh_network)
        with torch.no_grad():
            if not since_reset(resets, updates):
                shrink_and_perturb(view, resets.keep, self.agent.shrunk_modules)
            self.agent.after_update(view)
        for weights in both:
            weights.reclaim()
        self._check_modules()

    def _check_modules(self) -> None:
        """The optimizer holds the parameters that there were at the start, so a later one would never be trained."""
        held, network = set(map(id, self.weights.parameters)), self.weights.network
        for name, part in [*held_apart(self.agent, network).items(), ("a part of the network", network)]:
            parameters = part.parameters() if isinstance(part, torch.nn.Module) else [part]
            if any(each.requires_grad and id(each) not in held for each in parameters):
                raise RunError(
                    f"{class_name(self.agent)} made {name} during training, too late for it to be trained. Make "
                    "modules in __init__ or setup, and later only change their weights, in place. One that is "
                    "not meant to be trained needs requires_grad_(False)."
                )

    def _ask_horizon(self, updates: int) -> tuple[int, float]:
        if (given := self.agent.horizon(updates)) != self._horizon:
            self._horizon, self._checked = given, checked_horizon(given, self.agent)
        return self._checked

    def _pass_steps(self, before: int, step: int) -> None:
        if not self._counts_updates:
            self._move_target(before, step)

    def _move_target(self, before: int, step: int) -> None:
        if self.target is not None:
            for _ in range(crossed(before, step, self.config.target_every)):
                self.target.follow(self.weights, self.config.target_tau)

    def metrics(self, step: int) -> dict[str, float]:
        """Means over the updates since the last call."""
        values = {}
        self._check_modules()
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
            "agent": plain_copy(self.agent.state_dict(), self.agent),
            "sums": [float(self._loss), float(self._q), float(self._norm), self._count],
            "own_sums": {name: (float(total), count) for name, (total, count) in self._own.items()},
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights.load_state_dict(state["online"])
        if self.target is not None:
            self.target.load_state_dict(state["target"])
        self.optimizer.load_state_dict(state["optimizer"])
        if self.units and state["units"]:
            self.units.load_state_dict(state["units"])
        if state["agent"] is not None:
            self.agent.load_state_dict(state["agent"])
        self._loss, self._q, self._norm, self._count = state["sums"]
        self._own = dict(state["own_sums"])
        if self.frames is not None:
            self.frames.forget()


class ReplayLearner(Learner):
    memory: Replay

    def __init__(self, replay: Replay, *parts: Any, late: bool = False) -> None:
        """With `late`, a round's priorities are set at the start of the next, so that nothing waits for a device."""
        super().__init__(*parts)
        self.memory, self._late = replay, late
        self._priorities: list[tuple[Keys, Any]] = []
        self._reads_errors, self._sampled = replay.config.reads_errors, 0  # batches, which may be ahead of the updates

    def learn(self, before: int, step: int) -> None:
        config = self.config
        rounds = crossed(max(before, config.learning_starts), step, config.train_every)
        self.make_round(config.updates * rounds if rounds and len(self.memory) else 0, before, step)
        train, target = config.train_every or 1, config.target_every or 1
        self.due = step + min(train - step % train, target - step % target)

    def _sample(self, step: int, by_row: Collection[str] = ()) -> tuple[Batch[np.ndarray], Keys]:
        """An action that was greedy when it was played may be a blunder now, and the cut does not know.

        That costs a return little, until one blunder can outweigh all ordinary rewards. Then each is cut at once.
        """
        horizon = self._ask_horizon(self._sampled)
        self._sampled += 1
        self.memory.horizon = (
            (1, horizon[1]) if self.units and self.units.outsized and self.memory.config.cut else horizon
        )
        return self.memory.sample(self.config.batch_size, step, by_row)

    def pretrain(self) -> None:
        """One update before the first step."""
        self._make_updates(1, 0)
        if self.target is not None and not self._counts_updates and self.optimizer.updates % PRETRAINING_TARGET == 0:
            self.target.follow(self.weights, 1.0)

    def make_round(self, count: int, before: int, step: int) -> None:
        self._make_updates(count, step)
        self._pass_steps(before, step)

    def _make_updates(self, count: int, step: int) -> None:
        by_row = self._on_device() if self.frames and count else ()
        for i in range(count):
            if self._priorities and i % MOST_LATE == 0:
                self._settle()
            batch, keys = self._sample(step, by_row)
            if self.units:
                self._fit_units(batch)
            errors = self._update(batch, step)
            if self._reads_errors and self._late:
                self._priorities.append((keys, errors.clone()))  # a graph writes its next errors over these
            elif self._reads_errors:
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
        self.due, self._sampled = 0, self.optimizer.updates
        self._priorities = [(Keys(*map(np.asarray, keys)), errors) for keys, errors in state["priorities"]]


def _on_host(errors: Any) -> np.ndarray:
    return errors.float().cpu().numpy() if torch.is_tensor(errors) else errors


class RolloutLearner(Learner):
    memory: Rollout
    gradient: Autograd

    def __init__(self, rollout: Rollout, rng: np.random.Generator, *parts: Any) -> None:
        super().__init__(*parts)
        self.memory, self._rng = rollout, rng
        self._has_own_returns = self.agent.rollout_returns is not None

    def learn(self, before: int, step: int) -> None:
        if self.memory.full:
            n, gamma = self._ask_horizon(self.optimizer.updates)
            if self._has_own_returns and n != self.agent.n_step:
                raise RunError(f"{class_name(self.agent)} sums its own returns, so its horizon can change only gamma.")
            self.memory.horizon = 1 if self._has_own_returns else n, gamma
            batch, continues = self.memory.take(self._on_device())
            if batch.weights.any():
                self._learn_from(batch, continues, step)
        self._pass_steps(before, step)

    def _learn_from(self, batch: Batch[np.ndarray], continues: np.ndarray, step: int) -> None:
        self._fit_units(_played(batch))
        batch = _played(self._with_own_returns(batch, continues, step) if self._has_own_returns else batch)
        epochs, minibatches = self.agent.rollout_passes()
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
            returns = self.agent.rollout_returns(steps, to_device(continues, steps.returns.device))
        if getattr(returns, "shape", None) != continues.shape:
            raise RunError(f"{class_name(self.agent)}.rollout_returns must give a tensor of {continues.shape}.")
        return batch._replace(returns=returns.float().flatten().cpu().numpy(), discounts=0 * batch.discounts)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "shuffling": self._rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._rng.bit_generator.state = state.get("shuffling", self._rng.bit_generator.state)


def _played(rollout: Batch[np.ndarray]) -> Batch[np.ndarray]:
    """Without the stand-ins for the steps that a vector env spent on resets."""
    return rollout if rollout.weights.all() else rollout.select(rollout.weights.nonzero()[0])
