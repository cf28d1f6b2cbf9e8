"""`overlap`: the envs step while the learner updates.

The actor has weights of its own. When updates fall due, their batches are drawn. Then the previous round's priorities
are set, the actor takes the weights that it left, and the new round begins. So the lag is fixed: the run is the same
whether the updates ran beside the envs or before them, and wherever it was stopped.
"""

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from dqn_runner.learning.learners import ReplayLearner
from dqn_runner.learning.schedules import crossed
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Keys, Replay

MOST_BATCHES = 8  # drawn ahead; of a longer round, the earlier updates are made first
SWITCH_SECONDS = 2e-5  # the emulator keeps Python's lock, and by default the learner would wait 5 ms for each turn


class OverlappedLearner(ReplayLearner):
    def __init__(self, acting: Weights, beside: Executor | None, replay: Replay, *parts: Any) -> None:
        """Without `beside`, the updates run in the caller's thread."""
        super().__init__(replay, *parts)
        self.acting, self.beside = acting, beside
        self._running: Future[None] | None = None
        self._moves_target = False  # of the running round
        self._priorities: list[tuple[Keys, Any]] = []

    @contextmanager
    def learning(self) -> Iterator[None]:
        interval, threads = sys.getswitchinterval(), torch.get_num_threads()
        if self.beside:
            sys.setswitchinterval(SWITCH_SECONDS)
            torch.set_num_threads(max(1, threads - 1))
        try:
            with super().learning():
                yield
        finally:
            try:
                self._wait()
            finally:
                sys.setswitchinterval(interval)
                torch.set_num_threads(threads)

    def _round(self, count: int, before: int, step: int) -> None:
        moves_target = bool(crossed(before, step, self.config.target_every))
        if not (count or moves_target):
            return
        if count > MOST_BATCHES:
            self._settle()
            self._make_updates(count - MOST_BATCHES, step)
        elif self._moves_target:
            self._wait()
        drawn = [self.memory.sample(self.config.batch_size, step) for _ in range(min(count, MOST_BATCHES))]
        for batch, _ in drawn:
            self._fit_unit(batch)
        for batch, _ in drawn:
            self.gradient.begin(batch, self._busy)
        self._settle()
        self._moves_target = moves_target
        self.acting.follow(self.weights)
        if self.beside:
            self._running = self.beside.submit(self._learn_from, drawn, before, step)
        else:
            self._learn_from(drawn, before, step)

    def _learn_from(self, drawn: list[tuple[Batch[np.ndarray], Keys]], before: int, step: int) -> None:
        """This must leave alone all that the envs' thread uses, the replay included."""
        for batch, keys in drawn:
            errors = self._update(batch, step)
            if self.memory.config.prioritized:  # a CUDA graph would write its next errors over these
                self._priorities.append((keys, errors.clone() if torch.is_tensor(errors) else errors))
        self._move_target(before, step)

    def _settle(self) -> None:
        self._wait()
        for keys, errors in self._priorities:
            self._prioritize(keys, errors)
        self._priorities = []

    def _busy(self) -> bool:
        return self._running is not None and not self._running.done()

    def _wait(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.result()

    def state_dict(self) -> dict[str, Any]:
        overlap = {"acting": self.acting.state_dict(), "priorities": list(self._priorities)}
        return {**super().state_dict(), "overlap": overlap}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        overlap = state.get("overlap", {"acting": state["online"], "priorities": []})
        self.acting.load_state_dict(overlap["acting"])
        self._priorities = [(Keys(*keys), errors) for keys, errors in overlap["priorities"]]
