"""A PettingZoo game of two players, as one env in which a single policy makes every move."""

import copy
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from math import isclose
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence

from dqn_runner.envs.spec import ACTION_MASK, FIRST_MOVERS_SCORE, TURN_PASSED
from dqn_runner.errors import InputError, brief, did_you_mean, import_extra

TRIAL_GAMES, TRIAL_MOVES = 30, 600

_CHECKERS = ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper")
_WHY = "Self-play learns one value, and gives the opponent its negative"


def find(env_id: str, name: str) -> EnvSpec:
    pettingzoo = import_extra("pettingzoo", "pettingzoo", f"env.id={env_id}")
    try:
        return EnvSpec("Game-v0", partial(_make, pettingzoo.spec("aec", name)))
    except pettingzoo.env_registry.exceptions.PettingZooRegistryError:
        if name in pettingzoo.parallel_registry:
            raise InputError(f"env.id={env_id} has simultaneous moves. Self-play needs a turn-based game.") from None
        raise InputError(
            f"env.id={env_id} is not in PettingZoo's registry.{did_you_mean(name, pettingzoo.aec_registry)} For your "
            "own game, write env.id=my_games:Nim-v0, where my_games calls pettingzoo.register('aec', ...)."
        ) from None


def _make(spec: Any, **kwargs: Any) -> Any:
    try:
        return spec.make(**kwargs)
    except ImportError as error:
        raise InputError(f"{spec.id} cannot be imported ({brief(error)}). Install what it needs.") from error


def unchecked(game: Any) -> Any:
    """Without PettingZoo's outer wrappers that only catch illegal calls: they cost more than a small game's move."""
    while type(game).__name__ in _CHECKERS and type(game).__module__.startswith("pettingzoo."):
        game = game.env
    return game


class TwoPlayerGame(gym.Env):
    """It shows what the player to move sees, and pays the one who has just moved.

    A payment to one player is as much a loss to the other, so a move's reward is half the difference between theirs.
    """

    def __init__(self, game: Any, name: str) -> None:
        self.env, self._name = game, name
        if not hasattr(game, "agent_iter"):
            raise InputError(f"{name} is no turn-based PettingZoo env (AECEnv), which self-play needs.")
        if len(players := list(game.possible_agents)) != 2:
            raise InputError(f"{name} has {len(players)} players. {_WHY}, so it needs exactly two.")
        seen, moves = ([space(each) for each in players] for space in (game.observation_space, game.action_space))
        if seen[0] != seen[1] or moves[0] != moves[1]:
            raise InputError(
                f"The players of {name} differ in their spaces. One network plays both, so pad them to the same ones."
            )
        if not isinstance(moves[0], gym.spaces.Discrete):
            raise InputError(f"The moves of {name} are {moves[0]}. Self-play needs Discrete ones.")
        self.observation_space, self.action_space, self.metadata = seen[0], moves[0], getattr(game, "metadata", {})
        self._other = dict(zip(players, players[::-1], strict=True))
        self.render_mode = getattr(game, "render_mode", None)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        self._totals = dict.fromkeys(self._other, 0.0)
        self._first = mover = self.env.agent_selection
        return self.env.observe(mover), dict(self.env.infos[mover])

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        game, totals = self.env, self._totals
        other = self._other[mover := game.agent_selection]
        game.step(action)
        own, others = float(game.rewards.get(mover, 0)), float(game.rewards.get(other, 0))
        totals[mover] += own
        totals[other] += others
        ended = [game.terminations.get(each, True) for each in totals]
        playing = [each for each, end in zip(totals, ended, strict=True) if not (end or game.truncations[each])]
        if playing and game.agent_selection not in playing:  # one is out, and the other plays on
            game.step(None)
        if not playing and not isclose(totals[mover], -totals[other], rel_tol=1e-6):
            raise InputError(
                f"A game of {self._name} paid its players {totals[mover]:g} and {totals[other]:g}. {_WHY}, so their "
                "rewards must sum to zero."
            )
        following = game.agent_selection
        score = (totals[self._first] - totals[self._other[self._first]]) / 2
        info = {**game.infos.get(following, {}), TURN_PASSED: following != mover, FIRST_MOVERS_SCORE: score}
        return game.observe(following), (own - others) / 2, all(ended), not (playing or all(ended)), info

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def try_out(self) -> bool:
        """Play at random, and refuse a game that self-play would learn wrongly. Returns whether it has masks."""
        game, rng, moves = self.env, np.random.default_rng(0), 0
        shown: dict[Any, bool] = {}  # by player: whether a move of theirs has ever changed what the other sees
        shared = set[bool]()  # of each move that paid: whether it paid both alike
        with closing(self):
            for seed in range(TRIAL_GAMES):
                (obs, info), over = self.reset(seed=seed), False
                has_masks = _mask(obs, info) is not None
                while not over and (moves := moves + 1) <= TRIAL_MOVES:
                    other = self._other[mover := game.agent_selection]
                    before, mask = _view(game, other), _mask(obs, info)
                    allowed = np.arange(self.action_space.n) if mask is None else np.flatnonzero(mask)  # type: ignore[attr-defined]
                    obs, _, *ends, info = self.step(int(rng.choice(allowed) + self.action_space.start))  # type: ignore[attr-defined]
                    if any(paid := [game.rewards.get(each, 0) for each in self._other]):
                        shared.add(paid[0] == paid[1])
                    if not (over := any(ends)) and info[TURN_PASSED]:
                        same = data_equivalence(before, _view(game, other), exact=True)
                        shown[mover] = shown.get(mover, False) or not same
        if self.metadata.get("is_parallelizable") or not all(shown.values()):
            sign = "its metadata has is_parallelizable" if all(shown.values()) else "one never sees the other's move"
            raise InputError(
                f"The players of {self._name} move simultaneously ({sign}). Good play is then a random mix of moves, "
                "which a greedy policy cannot learn. Self-play needs a turn-based game."
            )
        if shared == {True}:
            raise InputError(f"{self._name} pays both players alike. {_WHY}, so their rewards must sum to zero.")
        return has_masks


def _mask(obs: Any, info: Mapping[str, Any]) -> Any:
    return (obs if isinstance(obs, Mapping) and ACTION_MASK in obs else info).get(ACTION_MASK)


def _view(game: Any, player: Any) -> Any:
    """A copy, and without the mask, which changes with the turn."""
    obs = game.observe(player)
    return copy.deepcopy({**obs, ACTION_MASK: 0} if isinstance(obs, Mapping) else obs)
