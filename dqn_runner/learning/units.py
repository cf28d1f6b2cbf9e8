"""Fitting a head's `ValueScale` or `Support` to the rewards that its batches hold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dqn_runner.networks.heads import Head
from dqn_runner.networks.scales import KNEE, NO_KNEE, compress, expand
from dqn_runner.replay.batch import NO_BONUS, Batch

GAP = 10  # sizes this many times apart are of different kinds
KEPT, KEEP_EVERY, LOOK_EVERY = 1024, 16, 256  # returns, from one batch in so many; batches between looks at them
EARLY = 2048  # batches. A new scale undoes what was learned, so after these a minority of small rewards brings none
COMMON = 0.2  # of the steps
LIMITS = 1e-12, 1e12  # squares must fit float32
LONGEST = 10_000  # the horizon that an undiscounted return is taken to have


def smallest_kind(sizes: np.ndarray) -> np.ndarray:
    """In order, the sizes below the first gap. A stray few do not make a kind, nor does rounding noise."""
    sizes = np.sort(sizes[sizes > 1e-10 * np.median(sizes)])
    gaps = np.flatnonzero(sizes[1:] >= GAP * sizes[:-1]) + 1
    return sizes[: next(iter(gaps[gaps >= len(sizes) ** 0.5 / 2]), None)]


def fixed_points(returns: np.ndarray, discounts: np.ndarray) -> np.ndarray:
    """The value that each step would have if it repeated for ever."""
    return returns / np.maximum(1 - discounts, 1 / LONGEST)


class Units:
    """An *ordinary* reward is one of the smallest kind, and an ordinary value is what a horizon of those adds up to.

    The unit lies between the two. A return of several times that value is *outsized*, and left to the curve's tails.
    The upper tail waits for one, and starts beyond ordinary values: on it overestimates compound, and do not just add.
    """

    def __init__(self, heads: Sequence[Head], zero_sum: bool = False) -> None:
        """`heads` are the online network's, and then the target's. With `zero_sum`, any reward may count negatively."""
        self._heads, self._support, self._zero_sum = heads, heads[0].support, zero_sum
        self._batches, self._kept = 0, np.zeros((2, 0))  # returns that are not 0, and their discounts
        self._counts = np.zeros(4)  # of the steps looked at: all, the paid, the true ends, and the sum of discounts
        self._reward = self._ordinary = 0.0  # the sizes of an ordinary reward and of an ordinary value
        self.outsized = self._has_offset = False  # the second: one that no centre can take out
        self.refresh()

    @property
    def is_strained(self) -> bool:
        """Whether small differences between actions must be told beside far larger numbers."""
        return self.outsized or self._has_offset

    def refresh(self) -> None:
        """Call it when the weights have been replaced."""
        scale = self._heads[0].scale
        assert scale is not None
        self.centre, self.unit, self._low, self._high, self._reach = scale.numbers.tolist()
        self._is_set = bool(scale.is_set)
        self._ends = self._support.ends.tolist() if self._support else None

    def observe(self, batch: Batch[np.ndarray]) -> bool:
        """Returns whether anything has changed. `apply` then puts it into the heads."""
        if self._low < -NO_KNEE / 2:  # version 1's scale, which stays
            return False
        returns, discounts = batch.returns, abs(batch.discounts)
        self._batches += 1
        if self._batches % KEEP_EVERY == 0 or not self._reward:
            own = (batch.columns or {}).get(NO_BONUS, returns)  # a bonus fades, and would leave the scale far too fine
            paid = own != 0
            self._counts += len(paid), paid.sum(), (discounts == 0).sum(), discounts.sum()
            self._kept = np.hstack([self._kept, [own[paid], discounts[paid]]])[:, -KEPT:]
        changed = (self._batches % LOOK_EVERY == 0 or not self._reward) and self._kept.size > 0 and self._refit()
        if self._reward:
            changed |= self._note_outsized(returns - self.centre * (1 - discounts) if self.centre else returns)
        return (self._ends is not None and self._widen(batch)) or changed

    def _refit(self) -> bool:
        """The scale stays while it suits some reward of the smallest kind, though a better policy's costs shrink."""
        (centre, sizes), (steps, paid, _, discounts) = self._offset(), self._counts
        horizon = max(1, paid / max(steps - discounts, steps / LONGEST))  # in rewards
        kind, per_reward = smallest_kind(sizes), 0.3 * horizon**0.5
        least, unit, most = np.clip(per_reward * np.array([sizes.min(), np.median(kind), kind[-1]]), *LIMITS).tolist()
        if self._batches > EARLY and 2 * len(kind) < len(sizes):  # such as the jitter of a craft that has landed
            most = np.inf
        same_centre = abs(centre - self.centre) <= GAP**2 * unit and bool(centre) == bool(self.centre)
        if changed := not (self._is_set and least / GAP < self.unit < most * GAP and same_centre):
            self.centre, self.unit, self._high, self._reach = centre, unit, NO_KNEE, KNEE
        self._reward = max(unit, self.unit) / per_reward
        self._ordinary = 1.5 * self._reward * horizon
        return changed

    def _offset(self) -> tuple[float, np.ndarray]:
        """The value of what every step pays, if that dwarfs the rest, and the sizes of the rest.

        Where more than a rare step ends an episode, such pay is a reason to go on or to stop, and no offset.
        """
        (returns, discounts), (steps, paid, ends, _) = self._kept, self._counts
        centre = float(np.quantile(fixed_points(returns, discounts), 0.5, method="lower"))
        whole, rest = self._sizes(returns), self._sizes(returns - centre * (1 - discounts))
        rest = rest[rest > 3e-7 * abs(centre)]  # above float32's rounding
        steady, episodic = paid == steps and len(rest) and not self._zero_sum, steps / 1000 < ends < steps
        dwarfs = 1 if self.centre else GAP  # a centre that came and went would undo what was learned each time
        if steady and dwarfs * np.median(smallest_kind(rest)) <= np.median(smallest_kind(whole)):
            if not episodic:
                return centre, rest
            self._has_offset = True
        return 0.0, whole

    def _sizes(self, returns: np.ndarray) -> np.ndarray:
        """Without those that a common gain dwarfs. Values are sums of such gains, and must stay off the upper tail."""
        (steps, paid, *_), gains = self._counts, np.sort(returns[self._kept[1] > 0])[::-1]
        common = gains[int(COMMON * len(returns) * steps / paid) :][:1].max(initial=0)
        return abs(returns[abs(returns) >= common / GAP])

    def _note_outsized(self, returns: np.ndarray) -> bool:
        before, lowest, highest = (self.outsized, self._high, self._reach), float(returns.min()), float(returns.max())
        if self._zero_sum:
            lowest, highest = min(lowest, -highest), max(highest, -lowest)
        steps, _, _, discounts = self._counts.tolist()
        furthest = max(-lowest, highest) * steps / max(steps - discounts, steps / LONGEST) / self.unit
        if furthest > self._reach:  # of any value that these rewards add up to
            self._reach = min(GAP * furthest, NO_KNEE)
        limit = 3 * max(self._ordinary, 15 * self._reward)
        if highest > limit and self._high > NO_KNEE / 2:
            self.outsized, self._high = True, max(KNEE, self._ordinary / self.unit)
        self.outsized = self.outsized or lowest < -limit
        return before != (self.outsized, self._high, self._reach)

    def _widen(self, batch: Batch[np.ndarray]) -> bool:
        """No return that is made of the steps seen can leave the range of their fixed points."""
        values, before = fixed_points(batch.returns, abs(batch.discounts)), self._ends
        assert before is not None
        values = np.r_[values, -values] if self._zero_sum else values
        self._ends = [min(before[0], float(values.min())), max(before[1], float(values.max()))]
        return self._ends != before

    def apply(self) -> None:
        """A new scale changes no greedy action. The target keeps the old one until its next copy."""
        for head in self._heads[: 1 if self._is_set else None] if self._reward else ():
            assert head.scale is not None
            head.scale.numbers.copy_(torch.tensor([self.centre, self.unit, self._low, self._high, self._reach]))
            head.scale.is_set.fill_(True)
        if self._support is not None and self._ends is not None:
            self._support.ends.copy_(torch.tensor(self._ends))
            self._support.atoms.copy_(self._atoms(self._ends[0], self._ends[1], len(self._support.atoms)))
        self.refresh()

    def _atoms(self, low: float, high: float, count: int) -> torch.Tensor:
        """Evenly spaced on a curve with both tails, over the centre and at least a unit."""
        ends = torch.tensor([min(low, self.centre), max(high, self.centre)], dtype=torch.float64)
        first, last = compress((ends - self.centre) / self.unit, KNEE, KNEE).tolist()
        places = torch.linspace(first, max(last, first + 1), count, dtype=torch.float64)
        return self.centre + self.unit * expand(places, -KNEE, KNEE)[0]

    def state_dict(self) -> dict[str, Any]:
        numbers = [self._batches, self._reward, self._ordinary, self.outsized, self._has_offset]
        return {"numbers": numbers, "kept": self._kept, "counts": self._counts.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._batches, self._reward, self._ordinary, self.outsized, self._has_offset = state["numbers"]
        self._kept, self._counts = state["kept"], np.array(state["counts"])
