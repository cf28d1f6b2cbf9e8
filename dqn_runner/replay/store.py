"""The rings that hold every step once.

Each env has a ring of `size` rows. A row holds one frame, and the action and reward that followed it. An episode of
T steps takes T + 1 rows, so a step's successor is always the next row. A row's *count* is the number of rows that its
env wrote before it, and never wraps.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Observations, Spec
from dqn_runner.envs.timesteps import BEGAN, ENDED, MOVED, PASSED, TERMINAL, TimeSteps
from dqn_runner.replay.columns import Column, Compressed, Dense, Sparse
from dqn_runner.replay.windows import DEMO, LAST, NO_BOOTSTRAP, RANDOM, TURN, stack_rows
from dqn_runner.system.compiling import exact_kernel

STEP_BYTES = 13  # action, reward, flags and age
SEGMENT_BYTES = 64 << 20


class Store:
    def __init__(self, spec: Spec, num_envs: int, size: int, compressed: bool) -> None:
        self.spec, self.num_envs, self.size = spec, num_envs, size
        rows = num_envs * size
        self.frames: dict[str, Column] = {}
        for field in spec.fields:
            kind = Compressed if compressed and field.nbytes >= Compressed.WORTHWHILE else Dense
            self.frames[field.name] = kind(rows, field.shape, field.dtype)
        dtypes = {"action": "int32", "reward": "float32", "flags": "uint8", "age": "int32"}
        self._steps = {name: Dense(rows, (), dtype) for name, dtype in dtypes.items()}
        # `age` is the number of steps since the episode began.
        self.action, self.reward, self.flags, self.age = (column.values for column in self._steps.values())
        self.notes: dict[str, Sparse] = {}
        self.written = np.zeros(num_envs, np.int64)
        self.reward_range = np.array([np.inf, -np.inf])
        # Of the latest step, with -1 for none: the row that each env left, and those of its `final` and of its `obs`.
        self._touched = np.full((3, num_envs), -1)
        self.left = self._touched[0]

    def add_note(self, name: str, shape: tuple[int, ...], dtype: str) -> Sparse:
        """A column for something that an option knows about a few rows. Only the latest step's may be set."""
        self.notes[name] = Sparse(self.num_envs * self.size, shape, dtype)
        return self.notes[name]

    def add_column(self, name: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        """For something that is known about every step."""
        self._steps[name] = Dense(self.num_envs * self.size, shape, dtype)
        return self._steps[name].values

    def row(self, env: Any, count: Any) -> Any:
        return env * self.size + count % self.size

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The env and the count of each row."""
        envs, slots = np.divmod(rows, self.size)
        newest = self.written[envs] - 1
        return envs, newest - (newest - slots) % self.size

    def held(self, env: int) -> np.ndarray:
        """The counts that an env's ring holds, oldest first."""
        return np.arange(max(0, self.written[env] - self.size), self.written[env])

    def arguments(
        self, steps: TimeSteps, random: np.ndarray | None = None, demo: bool = False
    ) -> tuple[np.ndarray, ...]:
        """For `extend`, which keeps a step's numbers. No earlier step's return runs through a `random` action."""
        random = np.zeros(self.num_envs, bool) if random is None else random
        step = steps.events, steps.actions, steps.rewards, random, np.array([DEMO * demo], np.uint8)
        return *step, self.action, self.reward, self.flags, self.age, self.written, self.reward_range, self._touched

    def writers(self, steps: TimeSteps) -> list[Callable[[], None]]:
        """Calls that keep its frames, after `extend`. All is bound once, so that a step runs hardly any Python."""
        rows = self._touched[1:]
        frames = [
            each.writer(rows, steps.final_bytes[name], steps.obs_bytes[name]) for name, each in self.frames.items()
        ]
        return frames + [partial(note.clear, rows) for note in self.notes.values()]

    def observations(self, rows: np.ndarray, by_row: Collection[str] = ()) -> Observations:
        """What the policy saw at each row: stacks are padded with the episode's first frame.

        A field in `by_row` gives its frames' rows in their place, for whoever holds a copy of them.
        """
        obs = {}
        for field in self.spec.fields:
            stacks = rows[:, None] if field.stack == 1 else stack_rows(rows, self.age, field.stack, self.size)
            obs[field.name] = stacks if field.name in by_row else self.frames[field.name].take(stacks)
        return obs

    def segments(self, saved: Any) -> Iterator[dict[str, Any]]:
        """All that changed since `written` was `saved`, in pieces of bounded size.

        Each env's newest row was still open then, so it is part of the change.
        """
        first = np.maximum(np.maximum(saved, 1) - 1, self.written - self.size)
        row_bytes = STEP_BYTES + sum(field.nbytes for field in self.spec.fields)
        piece = max(1, SEGMENT_BYTES // (row_bytes * self.num_envs))
        while (first < self.written).any():
            stop = np.minimum(first + piece, self.written)
            rows = self.rows_between(first, stop)
            columns = {name: column.export(rows) for name, column in self._columns().items()}
            yield {"first": first.tolist(), "stop": stop.tolist(), "columns": columns}
            first = stop

    def needs(self, stop: list[int]) -> bool:
        """Whether a segment that ends at these counts has rows that are still held."""
        return bool((stop > self.written - self.size).any())

    def restore(self, segment: Mapping[str, Any]) -> None:
        """Put a segment back. Segments must come oldest first."""
        rows = self.rows_between(segment["first"], segment["stop"])
        for name, column in self._columns().items():
            if name in segment["columns"]:  # version 1 had no extras
                column.restore(rows, segment["columns"][name])
        self.written[:] = segment["stop"]

    def rows_between(self, first: Any, stop: Any) -> np.ndarray:
        """The rows from each env's count in `first` up to that in `stop`, env by env."""
        lengths = np.subtract(stop, first)
        counts = np.arange(lengths.sum()) + np.repeat(stop - lengths.cumsum(), lengths)
        return self.row(np.repeat(np.arange(self.num_envs), lengths), counts)

    def _columns(self) -> dict[str, Column]:
        frames = {f"frame/{name}": column for name, column in self.frames.items()}
        return {**frames, **self._steps, **self.notes}


@exact_kernel
def extend(
    events: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    random: np.ndarray,
    marks: np.ndarray,
    action: np.ndarray,
    reward: np.ndarray,
    flags: np.ndarray,
    age: np.ndarray,
    written: np.ndarray,
    reward_range: np.ndarray,
    touched: np.ndarray,
) -> None:
    size = len(action) // len(written)
    touched[:] = -1
    for env, event in enumerate(events):
        row = env * size + (written[env] - 1) % size
        if event & MOVED:
            action[row], reward[row] = actions[env], rewards[env]
            flags[row] = (NO_BOOTSTRAP if event & TERMINAL else 0) | (RANDOM if random[env] else 0) | marks[0]
            flags[row] |= TURN if event & PASSED else 0
            reward_range[0], reward_range[1] = min(reward_range[0], rewards[env]), max(reward_range[1], rewards[env])
            left, row = row, env * size + written[env] % size
            flags[row], age[row] = 0, age[left] + 1
            touched[0, env], touched[1 if event & ENDED else 2, env] = left, row
            written[env] += 1
        if event & ENDED:
            flags[row] = LAST
        if event & BEGAN:
            row = touched[2, env] = env * size + written[env] % size
            flags[row], age[row] = 0, 0
            written[env] += 1
