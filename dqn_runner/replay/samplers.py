"""Which of the readable rows is drawn.

These two can also hear of many steps in one call, as an array of *changes*: `row` when it becomes readable, and `~row`
when it is about to be overwritten, whether it was readable or not.
"""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn_runner.base.sampler import Sampler
from dqn_runner.config.schema import PriorityConfig
from dqn_runner.system.compiling import bound, exact_kernel


class Batched(Sampler):
    @abstractmethod
    def apply(self, changes: np.ndarray) -> None: ...

    def add(self, rows: np.ndarray) -> None:
        self.apply(rows)

    def remove(self, rows: np.ndarray) -> None:
        self.apply(~rows)


class Uniform(Batched):
    """The readable rows, packed at the front of an array so that a draw is one lookup."""

    ROW_BYTES = 8

    def __init__(self, rows: int) -> None:
        self._members = np.zeros(rows, np.int32)
        self._place = np.zeros(rows, np.int32)  # 1 + the row's index in `_members`, or 0
        self._count, some = 0, np.empty(0, np.int64)
        self._change = bound(_change_members, self._members, self._place, later=(0, some))
        self._pick = bound(_pick, self._members, later=(0, np.empty(0), some, np.empty(0, np.float32)))

    def __len__(self) -> int:
        return self._count

    def apply(self, changes: np.ndarray) -> None:
        self._count = self._change(self._count, np.ascontiguousarray(changes, np.int64))

    def sample(self, size: int, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        rows, weights = np.empty(size, np.int64), np.empty(size, np.float32)
        self._pick(self._count, rng.random(size), rows, weights)
        return rows, weights

    def state_dict(self) -> dict[str, Any]:
        return {"members": self._members[: self._count].copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        members = state["members"]
        self._count = len(members)
        self._members[: self._count] = members
        self._place[members] = np.arange(1, self._count + 1)


class Prioritized(Batched):
    """Rows drawn in proportion to p = (|δ| + ε)^α, from a sum tree (Schaul et al., 2016).

    A parent is always recomputed from its children, so the tree never drifts and is a function of its leaves.
    """

    ROW_BYTES = 32

    def __init__(self, rows: int, config: PriorityConfig) -> None:
        self._config = config
        self.tree = np.zeros(2 << (rows - 1).bit_length())  # the root is node 1
        self.priorities = self.tree[len(self.tree) // 2 :]
        self._largest = 1.0
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def apply(self, changes: np.ndarray) -> None:
        self._count += _change_leaves(self.tree, self._largest, changes)

    def sample(self, size: int, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        config = self._config
        progress = min(1.0, step / config.beta_steps) if config.beta_steps else 0.0
        rows, weights = np.empty(size, np.int64), np.empty(size, np.float32)
        _descend(self.tree, rng.random(size), config.beta + (1 - config.beta) * progress, rows, weights)
        return rows, weights

    def update(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """New priorities for rows that are still readable. An error that is not finite changes nothing."""
        largest = _reprioritize(self.tree, rows, errors, self._config.epsilon, self._config.alpha)
        self._largest = max(self._largest, largest)

    def state_dict(self) -> dict[str, Any]:
        readable = self.priorities > 0
        priorities = self.priorities[readable].astype(np.float32)
        return {"readable": np.packbits(readable), "priorities": priorities, "largest": self._largest}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.priorities[np.flatnonzero(np.unpackbits(state["readable"]))] = state["priorities"]
        self._largest, self._count = state["largest"], len(state["priorities"])
        level = len(self.priorities)
        while level > 1:
            self.tree[level // 2 : level] = self.tree[level : 2 * level : 2] + self.tree[level + 1 : 2 * level : 2]
            level //= 2


@exact_kernel
def _change_members(members: np.ndarray, places: np.ndarray, count: int, changes: np.ndarray) -> int:
    for row in changes:
        if row >= 0:
            members[count] = row
            count += 1
            places[row] = count
        elif places[~row]:
            count -= 1
            place, moved = places[~row], members[count]
            members[place - 1] = moved
            places[moved] = place
            places[~row] = 0
    return count


@exact_kernel
def _pick(members: np.ndarray, count: int, uniforms: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> None:
    for i, uniform in enumerate(uniforms):
        rows[i], weights[i] = members[int(uniform * count)], 1


@exact_kernel
def _set(tree: np.ndarray, row: int, priority: float) -> None:
    node = len(tree) // 2 + row
    total = tree[node] = priority
    while node > 1:
        total += tree[node ^ 1]
        node >>= 1
        tree[node] = total


@exact_kernel
def _change_leaves(tree: np.ndarray, largest: float, changes: np.ndarray) -> int:
    """Returns how many more rows are readable."""
    more = 0
    for row in changes:
        if row >= 0:
            _set(tree, row, largest)
            more += 1
        elif tree[len(tree) // 2 + ~row]:
            _set(tree, ~row, 0.0)
            more -= 1
    return more


@exact_kernel
def _reprioritize(tree: np.ndarray, rows: np.ndarray, errors: np.ndarray, epsilon: float, alpha: float) -> float:
    largest = 0.0
    for i, row in enumerate(rows):
        # Rounded to the precision that checkpoints store, and never to 0, which marks a row as unreadable.
        priority = np.float64(np.float32(max((abs(errors[i]) + epsilon) ** alpha, 1e-30)))
        if tree[len(tree) // 2 + row] > 0 and np.isfinite(errors[i]) and np.isfinite(priority):
            _set(tree, row, priority)
            largest = max(largest, priority)
    return largest


@exact_kernel
def _descend(tree: np.ndarray, uniforms: np.ndarray, beta: float, rows: np.ndarray, weights: np.ndarray) -> None:
    """One draw from each of equal slices of the total, and weights (N·P)^-β scaled so that the batch's largest is 1."""
    batch, leaves = len(uniforms), len(tree) // 2
    mass, nodes, least = np.empty(batch), rows, np.inf
    for i in range(batch):
        mass[i], nodes[i] = (i + uniforms[i]) * (tree[1] / batch), 1
    while nodes[0] < leaves:  # level by level, so that the batch's cache misses overlap
        for i in range(batch):
            left = 2 * nodes[i]
            go_right = (mass[i] >= tree[left]) & (tree[left + 1] > 0)  # rounding must not lead to an empty leaf
            mass[i] -= go_right * tree[left]
            nodes[i] = left + go_right
    for node in nodes:
        least = min(least, tree[node])
    for i, node in enumerate(nodes):
        rows[i], weights[i] = node - leaves, np.float32(least / tree[node]) ** np.float32(beta)
