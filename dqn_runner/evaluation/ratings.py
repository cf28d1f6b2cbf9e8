"""`dqn-eval --ratings`: a run's snapshots play each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dqn_runner.config.schema import EvalConfig
from dqn_runner.envs.base import Pool
from dqn_runner.evaluation.episodes import evaluate
from dqn_runner.evaluation.matches import Match, greedy_player, random_player
from dqn_runner.evaluation.policy import Policy
from dqn_runner.system.seeding import derive_seed
from dqn_runner.system.signals import Stop

MOST_SNAPSHOTS = 32  # more are thinned evenly


def rate(policies: Sequence[Policy], pool: Pool, config: EvalConfig, seed: int, stop: Stop) -> list[dict[str, Any]]:
    """Each meets those 1, 2, 4, … places before it. The random player stands before the first."""
    players = [random_player, *map(greedy_player, policies)]
    points = np.zeros((len(players), len(players)))
    for i, policy in enumerate(policies, 1):
        for j in (i - 2**k for k in range(i.bit_length())):
            match = Match(players[j], config.opening)
            scores = evaluate(policy, pool, config, derive_seed(seed, i, j), stop=stop, match=match).returns
            points[i, j] = (np.sign(scores) + 1).sum() / 2
            points[j, i] = len(scores) - points[i, j]
    return [
        {"step": each.step, "rating": float(rating)} for each, rating in zip(policies, elo(points)[1:], strict=True)
    ]


def elo(points: np.ndarray) -> np.ndarray:
    """Bradley–Terry ratings from the points that i took off j, with the first player at 0, by Newton's method.

    Each pair that met is given one more drawn game, so that a clean sweep has a finite rating.
    """
    points = points + 0.5 * (points + points.T > 0)
    games, strength = points + points.T, np.zeros(len(points))
    for _ in range(100):
        chance = 1 / (1 + np.exp(strength[None] - strength[:, None]))
        spread = games * chance * chance.T
        curvature, surplus = np.diag(spread.sum(axis=1)) - spread, (points - games * chance).sum(axis=1)
        strength[1:] += np.linalg.solve(curvature[1:, 1:], surplus[1:]).clip(-1, 1)
    return strength * 400 / np.log(10)
