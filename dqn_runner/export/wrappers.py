"""What an env's wrappers have learned, and whether a graph can hold it."""

import copy
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from dqn_runner.envs.carrying import WrapperStates, is_normaliser
from dqn_runner.errors import InputError
from dqn_runner.evaluation.policy import Policy

_STEPS = 20  # in which a wrapper shows what it does to observations


class Normaliser(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray
    dtype: str  # of the observations that it is given


def normaliser_of(policy: Policy) -> Normaliser | None:
    """`NormalizeObservation`, if it has the last word. Other state that shows in observations is refused."""
    if not (learned := [name for name, state in policy.wrapper_states.items() if not _is_empty(state)]):
        return None
    if policy.config.env.given:
        raise _refusal(learned[0], "may change observations by what it has learned")
    with closing(policy.make_env()) as env:
        layers = {name: layer for name, layer, _ in WrapperStates(env, {}).savers if name in learned}
        shown: dict[int, list[Any]] = {}
        for layer in {id(each): each for own in layers.values() for each in (own, own.env)}.values():
            seen = shown[id(layer)] = []
            layer.reset, layer.step = partial(_noted, layer.reset, seen), partial(_noted, layer.step, seen)
        obs, info = env.reset(seed=0)
        for _ in range(_STEPS):
            obs, _, terminated, truncated, info = env.step(policy.act(obs, info))
            if terminated or truncated:
                break
    found = None
    for name, layer in layers.items():
        if data_equivalence(shown[id(layer)], shown[id(layer.env)], exact=True):
            continue
        if not is_normaliser(name):
            raise _refusal(name, "changes observations by what it has learned")
        if found or not data_equivalence(np.ravel(shown[id(layer)][-1])[: np.size(obs)], np.ravel(obs), exact=True):
            raise _refusal(name, "lies inside another that changes observations")
        moments, given = layer.obs_rms, np.asarray(shown[id(layer.env)][-1])
        found = Normaliser(moments.mean, np.sqrt(moments.var + layer.epsilon), given.dtype.name)
    return found


def _is_empty(state: Any) -> bool:
    return isinstance(state, dict) and not state


def _noted(method: Any, seen: list[Any], *arguments: Any, **options: Any) -> Any:
    result = method(*arguments, **options)
    seen.append(copy.deepcopy(result[0]))
    return result


def _refusal(name: str, what: str) -> InputError:
    return InputError(
        f"The wrapper {name.split()[-2]} {what}, and a graph cannot hold that. Add --wrapped for a graph that takes "
        "what the wrappers return, with their states in its metadata, or train with network.normalize in its place."
    )
