"""The rings that hold every step once.

Each env has a ring of `size` rows. A row holds one frame, and the action and reward that followed it. An episode of
T steps takes T + 1 rows, so a step's successor is always the next row. A row's *count* is the number of rows that its
env wrote before it, and never wraps.
"""

from collections.abc import Iterator, Mapping
from typing import Any, cast

import numpy as np

from dqn_runner.envs.spec import Frame, Observations, Spec, Step
from dqn_runner.replay.columns import Column, Compressed, Dense, Sparse
from dqn_runner.replay.windows import LAST, RANDOM, TERMINAL, stack_rows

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
        # One number is written much faster through these.
        self._action, self._reward, self._flags, self._age = (
            cast(Any, each.values.data) for each in self._steps.values()
        )
        self._frame_rows = [(name, getattr(column, "values", column)) for name, column in self.frames.items()]
        self.notes: dict[str, Sparse] = {}
        self.written = [0] * num_envs

    def add_note(self, name: str, shape: tuple[int, ...], dtype: str) -> Sparse:
        """A column for something that an option knows about a few rows. Only an env's newest row may be set."""
        self.notes[name] = Sparse(self.num_envs * self.size, shape, dtype)
        return self.notes[name]

    def row(self, env: Any, count: Any) -> Any:
        return env * self.size + count % self.size

    def newest(self, env: int) -> int:
        return env * self.size + (self.written[env] - 1) % self.size

    def locate(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The env and the count of each row."""
        envs, slots = np.divmod(rows, self.size)
        newest = np.array(self.written)[envs] - 1
        return envs, newest - (newest - slots) % self.size

    def held(self, env: int) -> np.ndarray:
        """The counts that an env's ring holds, oldest first."""
        return np.arange(max(0, self.written[env] - self.size), self.written[env])

    def append(self, env: int, frame: Frame, age: int) -> None:
        row = env * self.size + self.written[env] % self.size
        self.written[env] += 1
        for name, column in self._frame_rows:
            column[row] = frame[name]
        if self.notes:
            for note in self.notes.values():
                note[row] = None
        self._flags[row] = 0
        self._age[row] = age

    def extend(self, env: int, action: int, step: Step) -> int:
        """Complete an env's newest row, and append the frame that it led to. Returns that frame's age."""
        row = env * self.size + (self.written[env] - 1) % self.size
        self._action[row] = action
        self._reward[row] = step.reward
        if step.terminal:
            self._flags[row] |= TERMINAL
        self.append(env, step.frame, age := self._age[row] + 1)
        return age

    def mark_random(self, env: int) -> None:
        """The action that is about to leave an env's newest row."""
        self._flags[self.newest(env)] = RANDOM

    def end_episode(self, env: int) -> None:
        self.flags[self.newest(env)] = LAST

    def observations(self, rows: np.ndarray) -> Observations:
        """What the policy saw at each row: stacks are padded with the episode's first frame."""
        return {
            field.name: self.frames[field.name].take(
                rows[:, None] if field.stack == 1 else stack_rows(rows, self.age, field.stack, self.size)
            )
            for field in self.spec.fields
        }

    def segments(self, saved: list[int]) -> Iterator[dict[str, Any]]:
        """All that changed since `written` was `saved`, in pieces of bounded size.

        Each env's newest row was still open then, so it is part of the change.
        """
        first = np.maximum(np.maximum(saved, 1) - 1, np.array(self.written) - self.size)
        row_bytes = STEP_BYTES + sum(field.nbytes for field in self.spec.fields)
        piece = max(1, SEGMENT_BYTES // (row_bytes * self.num_envs))
        while (first < self.written).any():
            stop = np.minimum(first + piece, self.written)
            rows = self._rows_between(first, stop)
            columns = {name: column.export(rows) for name, column in self._columns().items()}
            yield {"first": first.tolist(), "stop": stop.tolist(), "columns": columns}
            first = stop

    def needs(self, stop: list[int]) -> bool:
        """Whether a segment that ends at these counts has rows that are still held."""
        return any(end > written - self.size for end, written in zip(stop, self.written, strict=True))

    def restore(self, segment: Mapping[str, Any]) -> None:
        """Put a segment back. Segments must come oldest first."""
        rows = self._rows_between(segment["first"], segment["stop"])
        for name, column in self._columns().items():
            column.restore(rows, segment["columns"][name])
        self.written = list(segment["stop"])

    def _rows_between(self, first: Any, stop: Any) -> np.ndarray:
        return np.concatenate([self.row(env, np.arange(first[env], stop[env])) for env in range(self.num_envs)])

    def _columns(self) -> dict[str, Column]:
        frames = {f"frame/{name}": column for name, column in self.frames.items()}
        return {**frames, **self._steps, **self.notes}
