"""Evaluating the policy of a two-player game: who moves when, and how each game ended for it."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from dqn_runner.config.schema import Config
from dqn_runner.envs.base import Pool
from dqn_runner.envs.spec import Episode, Spec
from dqn_runner.envs.timesteps import PASSED
from dqn_runner.errors import InputError, caution
from dqn_runner.evaluation.fit import check_fit
from dqn_runner.evaluation.policy import Policy, read_policy, restore_policy
from dqn_runner.learning.values import greedy, mask_of, random_actions
from dqn_runner.system.seeding import stream

Player = Callable[[Pool, np.random.Generator], int]
"""Chooses a move in a pool of one game."""

OUTCOMES = {"win": 1, "draw": 0, "loss": -1}


def random_player(pool: Pool, rng: np.random.Generator) -> int:
    return random_actions(rng.random(1), pool.spec.num_actions, mask_of(pool.obs)).item()


def greedy_player(policy: Policy) -> Player:
    state = np.zeros((1, 0), np.float32)
    return lambda pool, _: greedy(policy.step_values(pool.obs, state), mask_of(pool.obs)).item()


class Match:
    """The policy moves first in the even games, and second in the odd ones.

    Each such pair starts with the same `opening` random moves, so an opening's luck falls to both players.
    """

    def __init__(self, opponent: Player, opening: int = 0) -> None:
        self._opponent, self._opening = opponent, opening

    @classmethod
    def of(cls, config: Config, spec: Spec) -> "Match | None":
        """The one that `eval.opponent` names. A random opponent varies the games by itself."""
        if not config.env.game:
            return None
        if (name := config.eval.opponent) == "random":
            return cls(random_player)
        if name == "human":
            raise InputError("A run cannot wait for eval.opponent=human. Use dqn-eval RUN --opponent human.")
        theirs, saved = read_policy(name, False, caution)
        if not theirs.env.game:
            raise InputError(f"The opponent {name} was trained on {theirs.env.id}, and not by self-play on a game.")
        rival = restore_policy(theirs, saved, torch.device("cpu"), name)
        check_fit(rival.spec, spec, f"the game, for the opponent {name},")
        return cls(greedy_player(rival), config.eval.opening)

    def begin(self, seed: int, game: int) -> None:
        self._sign, self._moves = 1 - game % 2 * 2, 0
        self._own_turn = self._sign > 0
        self._openings, self._rng = stream(seed, "opening", game // 2), stream(seed, "opponent", game)

    def move(self, pool: Pool, own: int) -> int:
        """The move to play, where the policy would choose `own`."""
        if self._moves and pool.steps.events[0] & PASSED:
            self._own_turn = not self._own_turn
        self._moves += 1
        if self._moves <= self._opening:
            return random_player(pool, self._openings)
        return own if self._own_turn else self._opponent(pool, self._rng)

    def scored(self, episode: Episode) -> Episode:
        """An env scores a game for whoever moved first."""
        return episode._replace(score=self._sign * episode.score + 0.0)


def rates(scores: Sequence[float]) -> dict[str, float]:
    """Over all games, and over those that the policy began and those that it did not."""
    signs = np.sign(scores)
    sides = {"": signs, "_first": signs[::2], "_second": signs[1::2]}
    return {
        f"{outcome}_rate{side}": float(np.mean(games == sign))
        for side, games in sides.items()
        for outcome, sign in OUTCOMES.items()
        if len(games)
    }


def told(found: dict[str, float], side: str = "") -> str:
    return ", ".join(f"{outcome} {found[f'{outcome}_rate{side}']:.1%}" for outcome in OUTCOMES)
