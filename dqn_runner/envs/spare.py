"""Resetting ahead, so that the envs of other workers do not wait for a slow reset at every step.

A second instance is reset for the next episode, and the two change places when this one ends. That is sound only for
an env whose episodes depend on their seed and actions alone, and then it changes no result.
"""

import pickle
import random
from contextlib import suppress
from typing import Any

import numpy as np

from dqn_runner.envs.make import Recipe, Stack
from dqn_runner.envs.resets import reset

SLOW_SECONDS = 0.002  # a quicker reset is not worth a second instance
_FIRST_PERIOD = 32


class Spare:
    def __init__(self, recipe: Recipe, build_seconds: float) -> None:
        self._recipe, self._build_seconds, self._waited = recipe, build_seconds, 0.0
        self._stack: Stack | None = None
        self._ready: tuple[int, Any] | None = None  # the seed that it was reset with, and what that returned
        self._slow, self._failed, self._period = False, False, _FIRST_PERIOD

    def note_reset(self, seconds: float) -> None:
        """The time of one that had to be waited for."""
        self._slow = seconds > SLOW_SECONDS
        self._waited += seconds

    def note_episode(self, length: int) -> None:
        self._period = 1 << max(0, length.bit_length() - 2)

    def is_due(self, turn: int, others: int) -> bool:
        """Not until the `others` workers have waited for as long as building it takes.

        Periods are powers of two, so workers reset at the same turns, side by side, and none alone.
        """
        pays = self._slow and others * self._waited >= self._build_seconds
        return pays and self._ready is None and not self._failed and turn % self._period == 0

    def prepare(self, seed: int) -> None:
        """An env that fails here, or that draws from a process-wide stream, is reset in its turn from then on."""
        streams = random.getstate(), np.random.get_state()
        with suppress(Exception, SystemExit):
            self._stack = self._stack or self._recipe.build_single()
            self._ready = seed, reset(self._stack.top, seed, self._recipe.cfg.reset_options)
        if self._ready is None or pickle.dumps(streams) != pickle.dumps((random.getstate(), np.random.get_state())):
            self._ready, self._failed = None, True
            random.setstate(streams[0])
            np.random.set_state(streams[1])

    def exchange(self, stack: Stack, seed: int) -> tuple[Stack, Any] | None:
        """If it is ready for this seed, it keeps `stack`, and gives its own with the result of its reset."""
        ready, self._ready = self._ready, None
        if ready is None or ready[0] != seed:
            return None
        assert self._stack is not None
        self._stack, stack = stack, self._stack
        return stack, ready[1]

    def close(self) -> None:
        stack, self._stack, self._ready = self._stack, None, None
        if stack is not None:
            stack.top.close()
