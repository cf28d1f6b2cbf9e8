"""Logged episodes, in the rows of a replay: an episode of T steps has T + 1."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Frame, Observations, Spec
from dqn_runner.errors import InputError
from dqn_runner.replay.windows import LAST, NO_BOOTSTRAP, stack_rows


@dataclass(frozen=True)
class Logs:
    spec: Spec
    frames: Frame  # this and the next four have an entry for each row
    actions: np.ndarray
    rewards: np.ndarray
    flags: np.ndarray
    propensities: np.ndarray | None
    keys: np.ndarray  # a hash of each episode's name, which decides whether it is held out

    @cached_property
    def ends(self) -> np.ndarray:
        """Each episode's last row."""
        return np.flatnonzero(self.flags == LAST)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.r_[0, self.ends + 1][:-1]

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @cached_property
    def owners(self) -> np.ndarray:
        """Each row's episode."""
        return np.repeat(np.arange(len(self.ends), dtype=np.int32), self.lengths + 1)

    @cached_property
    def ages(self) -> np.ndarray:
        return (np.arange(len(self.flags)) - self.starts[self.owners]).astype(np.int32)

    @cached_property
    def cut_off(self) -> np.ndarray:
        """By episode."""
        return (self.lengths == 0) | (self.flags[self.ends - 1] != NO_BOOTSTRAP)

    def observations(self, rows: np.ndarray) -> Observations:
        size = len(self.flags)
        return {
            field.name: self.frames[field.name][stack_rows(rows, self.ages, field.stack, size)]
            for field in self.spec.fields
        }

    def select(self, episodes: np.ndarray) -> "Logs":
        """`episodes` has a flag for each."""
        return replace(self._rows(episodes[self.owners]), keys=self.keys[episodes])

    def _rows(self, kept: np.ndarray) -> "Logs":
        frames = {name: values[kept] for name, values in self.frames.items()}
        propensities = None if self.propensities is None else self.propensities[kept]
        return Logs(
            self.spec, frames, self.actions[kept], self.rewards[kept], self.flags[kept], propensities, self.keys
        )

    def evened(self, lost: np.ndarray) -> "Logs":
        """`lost` flags the episodes whose last step is missing, as nothing says what it led to.

        A terminal step needs no successor and is never lost, so ends would seem more common than they are. At each
        age, the same share of those is therefore given up.
        """
        if not lost.any():
            return self
        lengths, ended = self.lengths, ~self.cut_off
        size = lengths.max() + 1
        missing = np.bincount(lengths[lost], minlength=size)
        went_on = np.bincount(self.ages[self.flags != LAST], minlength=size)
        went_on -= np.bincount(lengths[ended] - 1, minlength=size)
        share = missing / (missing + went_on).clip(min=1)
        ends = self.ends[ended & (mixed(self.keys, 1) / 2.0**64 < share[lengths - 1])]
        if len(ends) >= max(10, 0.9 * ended.sum()):
            raise InputError(
                "Episodes end only at steps where nearly all the others are cut off, so nothing shows what would have "
                "followed there. If those ended too, mark their last rows as terminated."
            )
        flags, kept = self.flags.copy(), np.ones(len(self.flags), bool)
        flags[ends - 1], kept[ends] = LAST, False
        return replace(self, flags=flags)._rows(kept)

    def fingerprints(self) -> np.ndarray:
        """A hash of each episode's name, actions and rewards."""
        steps = mixed(mixed(self.ages.astype(np.uint64), self.actions), self.rewards.view(np.uint64))
        return mixed(self.keys, np.add.reduceat(steps, self.starts))

    def digest(self) -> int:
        arrays = *self.frames.values(), self.actions, self.rewards, self.flags, self.keys
        return reduce(lambda so_far, array: zlib.crc32(np.ascontiguousarray(array).data, so_far), arrays, 0)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__} | {"spec": self.spec.to_dict()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Logs":
        return cls(**{**data, "spec": Spec.from_dict(data["spec"])})


def mixed(hashes: np.ndarray, values: Any) -> np.ndarray:
    """Hashes that take in one more whole number each, by SplitMix64's finaliser."""
    x = hashes * np.uint64(0x9E3779B97F4A7C15) + np.asarray(values).astype(np.uint64) + np.uint64(1)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x ^= x >> np.uint64(shift)
        x *= np.uint64(factor)
    return x ^ x >> np.uint64(31)
