"""Reading runs of consecutive rows, and folding their rewards."""

from typing import NamedTuple

import numpy as np

from dqn_runner.system.compiling import exact_kernel

# A row's flags:
TERMINAL = 1  # nothing is bootstrapped past the step that leaves this row
LAST = 2  # it is an episode's last frame: no step leaves it
RANDOM = 4  # with `buffer.cut` alone: its action was not the policy's, so no earlier step's return runs through it


class Windows(NamedTuple):
    """Up to `width` steps from each drawn row, inside one episode. Hindsight rewrites these in place."""

    rows: np.ndarray  # (batch, width + 1); the last real row is repeated
    rewards: np.ndarray  # (batch, width)
    terminal: np.ndarray  # (batch, width)
    steps: np.ndarray  # (batch,) how many are real


@exact_kernel
def read_windows(
    starts: np.ndarray, reward: np.ndarray, flags: np.ndarray, width: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    batch = len(starts)
    rows = np.empty((batch, width + 1), np.int64)
    rewards = np.zeros((batch, width), np.float32)
    terminal = np.zeros((batch, width), np.bool_)
    steps = np.zeros(batch, np.int64)
    for b in range(batch):
        row = rows[b, 0] = starts[b]
        ring = row - row % size
        for t in range(width):
            if flags[row] != LAST:
                rewards[b, t] = reward[row]
                terminal[b, t] = flags[row] == TERMINAL
                steps[b] += 1
                row = row + 1 if row + 1 < ring + size else ring
            rows[b, t + 1] = row
    return rows, rewards, terminal, steps


@exact_kernel
def fold(
    rows: np.ndarray, rewards: np.ndarray, terminal: np.ndarray, steps: np.ndarray, length: int, n: int, gamma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The n-step return from each of the first `length` real steps of each window, window by window.

    Returns R = Σ γ^k r, the discount γ^m (0 after a true end), m, and the rows `(2, steps)` where each starts and
    where it bootstraps.
    """
    total = 0
    for real in steps:
        total += min(real, length)
    returns, discounts = np.empty(total, np.float32), np.empty(total, np.float32)
    spans, ends = np.empty(total, np.int64), np.empty((2, total), np.int64)
    i = 0
    for b in range(len(steps)):
        for t in range(min(steps[b], length)):
            value, discount, m = 0.0, 1.0, 0
            while m < n and t + m < steps[b]:
                value += discount * rewards[b, t + m]
                discount *= gamma
                m += 1
                if terminal[b, t + m - 1]:
                    discount = 0.0
                    break
            returns[i], discounts[i], spans[i] = value, discount, m
            ends[0, i], ends[1, i] = rows[b, t], rows[b, t + m]
            i += 1
    return returns, discounts, spans, ends


@exact_kernel
def stack_rows(rows: np.ndarray, age: np.ndarray, stack: int, size: int) -> np.ndarray:
    """The rows of each frame stack, oldest first, never reaching before the episode's start."""
    stacks = np.empty((len(rows), stack), np.int64)
    for b, row in enumerate(rows):
        ring = row - row % size
        for k in range(stack):
            earlier = row - min(stack - 1 - k, age[row])
            stacks[b, k] = earlier if earlier >= ring else earlier + size
    return stacks


@exact_kernel
def read_steps(
    starts: np.ndarray,
    reward: np.ndarray,
    flags: np.ndarray,
    n: int,
    size: int,
    gamma: float,
    returns: np.ndarray,
    discounts: np.ndarray,
    ends: np.ndarray,
) -> None:
    """`read_windows` and `fold` at once, for single steps that nothing relabels. `ends` is flat."""
    for b, start in enumerate(starts):
        row, value, discount, ended = start, 0.0, 1.0, False
        for m in range(n):
            if flags[row] == LAST or ended or (m and flags[row] & RANDOM):
                break
            value += discount * reward[row]
            ended = flags[row] & TERMINAL != 0
            discount *= 0.0 if ended else gamma
            row = row + 1 if (row + 1) % size else row + 1 - size
        returns[b], discounts[b], ends[b], ends[len(starts) + b] = value, discount, start, row
