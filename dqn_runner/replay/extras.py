"""Values that are stored with each step, and that a loss reads as `batch.extras`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dqn_runner.envs.timesteps import TimeSteps
from dqn_runner.errors import OwnClassFailed
from dqn_runner.replay.batch import EXTRAS
from dqn_runner.replay.store import Store
from dqn_runner.replay.windows import DEMO

IS_DEMO = "is_demo"


class Extras:
    """`is_demo` if there are traces, the keys of `env.keep_info`, and what the agent's `step_extras` gives."""

    def __init__(
        self, store: Store, has_demos: bool, make: Callable[[], Mapping[str, Any]], example: Any, owner: str
    ) -> None:
        """`example` is one result of `make`, which `owner` names."""
        self._store, self._has_demos, self._make, self._owner = store, has_demos, make, owner
        self._kept = [store.add_column(f"extras/{key}", (), "float32") for key in store.spec.kept_info]
        self._own = {}
        for name, value in self._arrays(example).items():
            if name in (IS_DEMO, *store.spec.kept_info):
                raise OwnClassFailed(f"{owner} gives '{name}', which batch.extras has already. Rename it.")
            dtype = {"b": "bool", "f": "float32"}.get(value.dtype.kind, "int64")
            self._own[name] = store.add_column(f"extras/{name}", value.shape, dtype)

    def __bool__(self) -> bool:
        return bool(self._has_demos or self._kept or self._own)

    def write(self, steps: TimeSteps) -> None:
        """For the rows that the envs have just left."""
        moved = np.flatnonzero(self._store.left >= 0)
        rows = self._store.left[moved]
        for column, values in zip(self._kept, steps.info.T, strict=True):
            column[rows] = values[moved]
        self.write_own(rows)

    def write_own(self, rows: np.ndarray) -> None:
        for row in rows.tolist() if self._own else ():
            arrays = self._arrays(self._make())
            for name in arrays.keys() | self._own.keys():
                if not (name in arrays and name in self._own and _fits(arrays[name], self._own[name])):
                    raise OwnClassFailed(f"{self._owner} must give '{name}' each time, in one shape and of one type.")
                self._own[name][row] = arrays[name]

    def take(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        columns = dict(zip(self._store.spec.kept_info, self._kept, strict=True)) | self._own
        demos = {IS_DEMO: self._store.flags[rows] & DEMO != 0} if self._has_demos else {}
        found = demos | {name: column[rows] for name, column in columns.items()}
        return {EXTRAS + name: values for name, values in found.items()}

    def _arrays(self, given: Any) -> dict[str, np.ndarray]:
        arrays = {str(name): np.asarray(value) for name, value in given.items()} if isinstance(given, Mapping) else None
        if arrays is None or any(value.dtype.kind not in "biuf" for value in arrays.values()):
            raise OwnClassFailed(f"{self._owner} must return a dict of numbers or arrays, by name.")
        return arrays


def _fits(value: np.ndarray, column: np.ndarray) -> bool:
    return value.shape == column.shape[1:] and np.can_cast(value.dtype, column.dtype, "same_kind")
