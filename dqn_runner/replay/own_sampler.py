"""A user's sampler, told only what concerns it, and checked."""

from typing import Any

import numpy as np

from dqn_runner.base.sampler import Sampler
from dqn_runner.errors import OwnClassFailed
from dqn_runner.system.plain import plain_copy
from dqn_runner.system.targets import class_name


class OwnSampler:
    """It hears of each step by itself, so its calls do not depend on when the run saves."""

    def __init__(self, sampler: Sampler, rows: int) -> None:
        self._sampler, self._held, self._count = sampler, np.zeros(rows, bool), 0

    def __len__(self) -> int:
        return self._count

    def apply(self, changes: np.ndarray) -> None:
        gone, new = ~changes[changes < 0], changes[changes >= 0]
        gone = gone[self._held[gone]]
        self._held[gone], self._held[new] = False, True
        self._count += len(new) - len(gone)
        if len(gone):
            self._sampler.remove(gone)
        if len(new):
            self._sampler.add(new)

    def sample(self, size: int, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        found, name = self._sampler.sample(size, step, rng), f"{class_name(self._sampler)}.sample"
        rows, weights = map(np.array, found if isinstance(found, tuple | list) and len(found) == 2 else ((), ()))
        if not (rows.shape == weights.shape == (size,) and rows.dtype.kind in "iu" and weights.dtype.kind in "iuf"):
            raise OwnClassFailed(f"{name} must return two arrays of {size}: whole rows, and their weights.")
        if not (known := (rows >= 0) & (rows < len(self._held)) & self._held.take(rows, mode="clip")).all():
            raise OwnClassFailed(f"{name} gave row {rows[~known][0]}, which was never added, or has been removed.")
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise OwnClassFailed(f"{name} gave a weight that is negative or not finite.")
        return rows.astype(np.int64), weights.astype(np.float32)

    def update(self, rows: np.ndarray, errors: np.ndarray) -> None:
        if (held := self._held[rows]).any():
            self._sampler.update(rows[held], np.abs(errors[held]))

    def state_dict(self) -> dict[str, Any]:
        return {"held": np.packbits(self._held), "own": plain_copy(self._sampler.state_dict(), self._sampler)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._held = np.unpackbits(state["held"], count=len(self._held)).astype(bool)
        self._count = int(self._held.sum())
        self._sampler.load_state_dict(state["own"])
