"""`overlap` on a CPU: the envs step while the learner updates.

The actor has weights of its own. When updates fall due, their batches are drawn. Then the previous round's priorities
are set, the actor takes the weights that it left, and the new round begins. So the lag is fixed: the run is the same
whether the updates ran beside the envs or before them, and wherever it was stopped.
"""

import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from dqn_runner.learning.device import with_threads
from dqn_runner.learning.learners import MOST_LATE, ReplayLearner
from dqn_runner.learning.schedules import crossed
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Keys, Replay

SWITCH_SECONDS = 2e-5  # the emulator keeps Python's lock, and by default the learner would wait 5 ms for each turn


class OverlappedLearner(ReplayLearner):
    def __init__(self, acting: Weights, beside: Executor | None, replay: Replay, *parts: Any) -> None:
        """Without `beside`, the updates run in the caller's thread."""
        super().__init__(replay, *parts)
        self.acting, self.beside = acting, beside
        self._running: Future[None] | None = None
        self._moves_target = False  # of the running round

    @contextmanager
    def learning(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self.beside:
                stack.callback(sys.setswitchinterval, sys.getswitchinterval())
                sys.setswitchinterval(SWITCH_SECONDS)
                stack.enter_context(with_threads(max(1, torch.get_num_threads() - 1)))
            stack.callback(self._wait)
            with super().learning():
                yield

    def make_round(self, count: int, before: int, step: int) -> None:
        moves_target = bool(count if self._counts_updates else crossed(before, step, self.config.target_every))
        if not (count or moves_target):
            return
        if count > MOST_LATE:  # no more are drawn ahead
            self._settle()
            self._make_updates(count - MOST_LATE, step)
        elif self._moves_target:
            self._wait()
        drawn = [self._sample(step) for _ in range(min(count, MOST_LATE))]
        for batch, _ in drawn:
            self._fit_units(batch)
        for batch, _ in drawn:
            self.gradient.begin(batch, self._busy)
        self._settle()
        self._moves_target = moves_target
        self.acting.follow(self.target if self.target and self.config.acts_with_target else self.weights)
        if self.beside:
            self._running = self.beside.submit(self._learn_from, drawn, before, step)
        else:
            self._learn_from(drawn, before, step)

    def _learn_from(self, drawn: list[tuple[Batch[np.ndarray], Keys]], before: int, step: int) -> None:
        """This must leave alone all that the envs' thread uses, the replay included."""
        for batch, keys in drawn:
            errors = self._update(batch, step)
            if self._reads_errors:
                self._priorities.append((keys, errors))
        self._pass_steps(before, step)

    def _busy(self) -> bool:
        return self._running is not None and not self._running.done()

    def _wait(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.result()

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "overlap": {"acting": self.acting.state_dict()}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.acting.load_state_dict(state["overlap"]["acting"] if "overlap" in state else state["online"])
