"""Reading runs of consecutive rows, and their n-step returns."""

from typing import NamedTuple

import numpy as np

from dqn_runner.system.compiling import exact_kernel

# A row's flags:
NO_BOOTSTRAP = 1  # the step that leaves it is terminal
LAST = 2  # it is an episode's last frame: no step leaves it
RANDOM = 4  # with `buffer.cut` alone: its action was not the policy's, so no earlier step's return runs through it
DEMO = 8  # it was preloaded
TURN = 16  # in a game: its move gave the turn to the other player, so all that follows changes sign


class Windows(NamedTuple):
    """Up to `width` steps from each drawn row, inside one episode. Hindsight rewrites these in place."""

    rows: np.ndarray  # (batch, width + 1); the last real row is repeated
    rewards: np.ndarray  # (batch, width)
    terminal: np.ndarray  # (batch, width)
    marks: np.ndarray  # (batch, width) the flags RANDOM and TURN
    steps: np.ndarray  # (batch,) how many are real


@exact_kernel
def read_windows(
    starts: np.ndarray, reward: np.ndarray, flags: np.ndarray, width: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    batch = len(starts)
    rows = np.empty((batch, width + 1), np.int64)
    rewards = np.zeros((batch, width), np.float32)
    terminal, marks = np.zeros((batch, width), np.bool_), np.zeros((batch, width), np.uint8)
    steps = np.zeros(batch, np.int64)
    for b in range(batch):
        row = rows[b, 0] = starts[b]
        ring = row - row % size
        for t in range(width):
            if flags[row] != LAST:
                rewards[b, t] = reward[row]
                terminal[b, t], marks[b, t] = flags[row] & NO_BOOTSTRAP != 0, flags[row] & (RANDOM | TURN)
                steps[b] += 1
                row = row + 1 if row + 1 < ring + size else ring
            rows[b, t + 1] = row
    return rows, rewards, terminal, marks, steps


@exact_kernel
def _n_step(
    reward: np.ndarray, flags: np.ndarray, row: int, size: int, n: int, gamma: float
) -> tuple[float, float, int, int]:
    """The return from a row of rings of `size`, its discount, its number of steps, and the row where it bootstraps.

    It stops after `n` steps, at the episode's end, and before a random action.
    """
    value, discount, m, ring = 0.0, 1.0, 0, row - row % size
    while m < n and flags[row] != LAST and not (m and flags[row] & RANDOM):
        value += discount * reward[row]
        ended = flags[row] & NO_BOOTSTRAP
        discount *= -gamma if flags[row] & TURN else gamma
        m, row = m + 1, row + 1 if row + 1 < ring + size else ring
        if ended:
            return value, 0.0, m, row
    return value, discount, m, row


@exact_kernel
def n_step_returns(
    rows: np.ndarray,
    rewards: np.ndarray,
    terminal: np.ndarray,
    marks: np.ndarray,
    steps: np.ndarray,
    length: int,
    n: int,
    gamma: float,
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
    flags, i = (terminal * NO_BOOTSTRAP | marks).astype(np.uint8), 0
    for b in range(len(steps)):
        for t in range(min(steps[b], length)):
            most = min(n, steps[b] - t)
            returns[i], discounts[i], spans[i], _ = _n_step(rewards[b], flags[b], t, rewards.shape[1], most, gamma)
            ends[0, i], ends[1, i] = rows[b, t], rows[b, t + spans[i]]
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
    reward: np.ndarray,
    flags: np.ndarray,
    size: int,
    gamma: float,
    n: int,
    starts: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    ends: np.ndarray,
) -> None:
    """The returns of single steps that nothing relabels, straight from the store. `ends` is flat."""
    for b, start in enumerate(starts):
        returns[b], discounts[b], _, ends[len(starts) + b] = _n_step(reward, flags, start, size, n, gamma)
        ends[b] = start
