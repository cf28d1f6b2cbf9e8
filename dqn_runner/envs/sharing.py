"""Noticing an env whose instances share the state of an episode, in a class attribute or a global."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence

from dqn_runner.envs.attributes import Leaf, digest, encoded, leaves
from dqn_runner.envs.layers import chain, is_users
from dqn_runner.envs.make import Recipe
from dqn_runner.envs.resets import reset
from dqn_runner.errors import InputError
from dqn_runner.system.seeding import host_streams_kept

WATCHED_RESETS = 6
MOST_STEPS, MOST_SECONDS = 2000, 1.0  # of a trial


class Sharing:
    """Logs, counters and caches only grow. Shared data that a reset winds back is suspect, and a trial decides."""

    def __init__(self, recipe: Recipe, env: gym.Env, action: Any) -> None:
        self._recipe, self._action = recipe, action
        self._roots = {kind.__name__: kind for layer in chain(env) for kind in type(layer).__mro__ if is_users(kind)}
        self._resets_left = WATCHED_RESETS if self._roots and recipe.training else 0
        self._roots["env"] = recipe.spec.entry_point  # type: ignore[assignment]

    @property
    def watching(self) -> bool:
        return self._resets_left > 0

    def around(self, do_reset: Callable[[], Any]) -> Any:
        self._resets_left -= 1
        before, result = self._leaves(), do_reset()
        after = self._leaves()
        if suspects := [path for path in before.keys() & after.keys() if _wound_back(before[path], after[path])]:
            self._resets_left = 0
            if self._instances_interfere(after):
                raise InputError(
                    f"Its instances share state, in {min(suspects)}, so each disturbs the others' episodes. Keep that "
                    "on self, set in __init__ or reset. Or run one at a time, with num_envs=1 eval.every=0."
                )
        return result

    def _leaves(self) -> dict[str, Leaf]:
        return leaves(self._roots, shared=True)

    def _instances_interfere(self, start: dict[str, Leaf]) -> bool:
        """An env that cannot be tried, or does not repeat itself even alone, gets the benefit of the doubt."""
        with suppress(Exception, SystemExit):
            alone = self._play(start, MOST_STEPS, False)
            repeats, beside = (self._play(start, len(alone), other) for other in (False, True))
            same = (data_equivalence(alone[: len(each)], each[: len(alone)], exact=True) for each in (repeats, beside))
            return list(same) == [True, False]
        return False

    def _play(self, start: dict[str, Leaf], most: int, beside_another: bool) -> list[Any]:
        """One episode in a new instance. The shared data is left as it was."""
        options, steps = self._recipe.cfg.reset_options, list[Any]()
        with host_streams_kept(), ExitStack() as cleanup:
            cleanup.callback(self._restore, start)
            env = cleanup.enter_context(closing(self._recipe.build_single().task))
            with host_streams_kept():
                other = beside_another and cleanup.enter_context(closing(self._recipe.build_single().task))
            reset(env, 0, options)
            deadline, over = time.monotonic() + MOST_SECONDS, True
            while len(steps) < most and time.monotonic() < deadline:
                if other:
                    with host_streams_kept():
                        if over or len(steps) % 7 == 0:
                            reset(other, len(steps) + 1, options)
                        over = any(other.step(self._action)[2:4])
                outcome = env.step(self._action)[:4]
                steps.append(encoded(outcome))
                if any(outcome[2:]):
                    break
        return steps

    def _restore(self, start: dict[str, Leaf]) -> None:
        for path, leaf in self._leaves().items():
            if path in start and digest(leaf.data) != digest(start[path].data):
                leaf.restore(start[path].data)


def _wound_back(before: Leaf, after: Leaf) -> bool:
    return digest(before.data) != digest(after.data) and not _has_grown(before.data, after.data)


def _has_grown(before: Any, after: Any) -> bool:
    if isinstance(before, int | float) and isinstance(after, int | float):
        return after > before
    then, now = (next(iter(each.values())) if isinstance(each, dict) else None for each in (before, after))
    return isinstance(then, list) and isinstance(now, list) and len(now) > len(then)
