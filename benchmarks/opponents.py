"""Opponents for the two tuned games. They know the rules by themselves, and use a policy only through `act`."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from dqn_runner import load_policy

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def lost_games(run: Path) -> float:
    """In how many ways any opponent can beat a tic-tac-toe policy, from either side, over the whole game tree."""
    policy = load_policy(run)

    @cache
    def losses(mover: frozenset[int], waiter: frozenset[int], policy_moves: bool) -> int:
        if any(waiter.issuperset(line) for line in LINES):
            return int(policy_moves)
        free = [cell for cell in range(9) if cell not in mover | waiter]
        if policy_moves and free:
            mine, theirs, mask = (np.isin(range(9), list(each)).astype(np.int8) for each in (mover, waiter, free))
            free = [policy.act({"observation": np.stack([mine, theirs], 1).reshape(3, 3, 2), "action_mask": mask})]
        return sum(losses(waiter, mover | {cell}, not policy_moves) for cell in free)

    return sum(losses(frozenset(), frozenset(), first) for first in (True, False))


# Connect Four on bits: column c is bits 7c to 7c + 5, from the bottom up.
CELLS = np.array([[7 * column + 5 - row for column in range(7)] for row in range(6)])


def has_four(stones: int) -> bool:
    return any((pairs := stones & stones >> step) & pairs >> 2 * step for step in (1, 6, 7, 8))


def drops(mover: int, waiter: int) -> dict[int, int]:
    """The mover's stones after each legal move."""
    taken = mover | waiter
    return {c: mover | (taken + (1 << 7 * c)) & 63 << 7 * c for c in range(7) if not taken >> 7 * c + 5 & 1}


def worth(moved: int, next_to_move: int, depth: int) -> int:
    """Of the move just made, to its maker, looking `depth` moves further. A sooner win is worth more."""
    if has_four(moved):
        return depth + 1
    replies = drops(next_to_move, moved).values() if depth else ()
    return -max((worth(reply, moved, depth - 1) for reply in replies), default=0)


def searching(depth: int) -> Callable[[int, int], list[int]]:
    """The best moves of a search so many moves deep."""

    def best(mover: int, waiter: int) -> list[int]:
        values = {column: worth(stones, waiter, depth - 1) for column, stones in drops(mover, waiter).items()}
        return [column for column, value in values.items() if value == max(values.values())]

    return best


def wins_and_blocks(mover: int, waiter: int) -> list[int]:
    """Unlike a search two moves deep, it may play right under the other's winning cell."""
    wins, blocks = (
        [c for c, stones in drops(*pair).items() if has_four(stones)] for pair in ((mover, waiter), (waiter, mover))
    )
    return wins or blocks or any_move(mover, waiter)


def any_move(mover: int, waiter: int) -> list[int]:
    return list(drops(mover, waiter))


def won_games(choices: Callable[[int, int], list[int]], games: int) -> Callable[[Path], float]:
    """The percentage that a Connect Four policy wins, with each side in turn."""

    def measure(run: Path) -> float:
        policy, rng, wins = load_policy(run), np.random.default_rng(0), 0
        for game in range(games):
            mover, waiter, policy_moves = 0, 0, game % 2 == 0
            while (legal := drops(mover, waiter)) and not has_four(waiter):
                planes = np.stack([each >> CELLS & 1 for each in (mover, waiter)], 2).astype(np.int8)
                obs = {"observation": planes, "action_mask": np.isin(range(7), list(legal))}
                column = policy.act(obs) if policy_moves else rng.choice(choices(mover, waiter))
                mover, waiter, policy_moves = waiter, legal[column], not policy_moves
            wins += has_four(waiter) and not policy_moves
        return 100 * wins / games

    return measure
