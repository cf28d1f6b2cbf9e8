"""Carrying what wrappers have learned in training over to an evaluation, or to a run that starts from its weights."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence

from dqn_runner.envs.attributes import digest, leaves
from dqn_runner.envs.layers import chain, inner_envs, is_a, is_users, saver_of
from dqn_runner.errors import InputError, caution
from dqn_runner.system.plain import plain_copy

_TRANSFORMS = ("TransformObservation", "TransformAction", "TransformReward")  # they run a user's function


class WrapperStates:
    """Make it before the env is first reset. States go by a wrapper's class and rank."""

    def __init__(self, env: gym.Env, options: Mapping[str, Any], episodic: bool = False) -> None:
        """`options` are those of a reset. With `episodic`, the user has said that no wrapper hides a state."""
        self._options = {"options": dict(options)} if options else {}
        self._own = list(_stateful(env, "", episodic))
        self._inner = [list(_stateful(inner, "inner ", episodic)) for inner in inner_envs(env)]
        self.savers = [*self._own, *(each for first in self._inner[:1] for each in first)]

    def state_dict(self) -> dict[str, Any]:
        return {name: plain_copy(saver.state_dict(), layer) for name, layer, saver in self.savers}

    def note_first_reset(self) -> None:
        for _, _, saver in self.savers:
            if isinstance(saver, Captured):
                saver.note_objects()

    def load(self, states: Mapping[str, Any], frozen: bool) -> None:
        """`frozen` wrappers are held at these states from now on, if they have a `state_dict` to say what that is."""
        for name, layer, saver in [*self._own, *(each for inner in self._inner for each in inner)]:
            reset = partial(layer.reset, seed=0, **self._options)
            if isinstance(saver, Captured):
                saver.load(states.get(name, {}), reset)
            elif name not in states:
                caution(
                    f"The policy holds no state for {type(layer).__name__}, which starts afresh and not as in training."
                )
            elif frozen and not hasattr(layer, "update_running_mean"):
                _Frozen(layer, saver, states[name], reset)
            else:
                saver.load_state_dict(plain_copy(states[name], layer))
                if frozen:
                    layer.update_running_mean = False
        for name in states.keys() - {name for name, _, _ in self.savers}:
            if is_normaliser(name):
                raise InputError(
                    "The policy was trained under NormalizeObservation, and would see other numbers without it. "
                    "Give this env the same env.wrappers."
                )


def is_normaliser(name: str) -> bool:
    return name.split()[-2] == "NormalizeObservation"


class Captured:
    """Stands in for a wrapper's `state_dict`: the data in it that has changed since it was built."""

    def __init__(self, layer: Any) -> None:
        self._layer, self._objects = layer, {""}
        self._first = {path: digest(leaf.data) for path, leaf in self._leaves().items()}
        self.note_objects()

    def _leaves(self) -> dict[str, Any]:
        """Without the runner's own listeners."""
        return {path: leaf for path, leaf in leaves(self._layer).items() if not path.startswith(("step.", "reset."))}

    def note_objects(self) -> None:
        """A new instance that has been reset will have those that this one has now."""
        self._objects |= {path.rpartition(".")[0] for path in self._leaves()}

    def state_dict(self) -> dict[str, Any]:
        state = {}
        for path, leaf in self._leaves().items():
            if path.rpartition(".")[0] in self._objects:
                if digest(leaf.data) != self._first.get(path):
                    state[path] = leaf.data
            elif hasattr(leaf.value, "shape") and isinstance(self._layer, gym.ObservationWrapper | gym.ActionWrapper):
                raise self._refusal(path)
        return state

    def load(self, state: Mapping[str, Any], reset: Callable[[], Any]) -> None:
        if not state:
            return
        reset()
        own = self._leaves()
        for path, data in state.items():
            if path not in own:
                *parents, name = path.split(".")
                self._add(parents, name, path)
                own = self._leaves()
            if not _has_gone_on_from(own[path].data, data):
                own[path].restore(data)

    def _add(self, parents: list[str], name: str, path: str) -> None:
        """An attribute that is first set in `step`, or that holds an object after a reset."""
        try:
            owner = self._layer
            for parent in parents:
                owner = getattr(owner, parent)
            setattr(owner, name, None)
        except AttributeError:
            raise self._refusal(path) from None

    def _refusal(self, path: str) -> InputError:
        name = type(self._layer).__name__
        return InputError(
            f"The wrapper {name} learns {path}, which cannot be handed to an evaluation. Give {name} the methods "
            "state_dict and load_state_dict."
        )


def _has_gone_on_from(data: Any, earlier: Any) -> bool:
    """Then it is a log that all instances in this process write to, and must not be wound back."""
    now, then = (each.get("list") if isinstance(each, dict) else None for each in (data, earlier))
    return bool(now and then and data_equivalence(now[: len(then)], then, exact=True))


class _Frozen:
    """Puts a wrapper's state back before each call, but for the entries that are the episode's own."""

    def __init__(self, layer: Any, saver: Any, state: Any, reset: Callable[[], Any]) -> None:
        self._layer, self._saver, self._state = layer, saver, state
        self._episodes_own = list(self._overwritten_by(reset))
        layer.reset, layer.step = partial(self._reset, layer.reset), partial(self._step, layer.step)

    def _overwritten_by(self, reset: Callable[[], Any]) -> Iterator[Any]:
        """An entry is the episode's own if, after a reset, it does not show whether it had been trained."""

        def after_reset(state: Any) -> dict[Any, Any]:
            if state is not None:
                self._load(state)
            reset()
            return _entries(plain_copy(self._saver.state_dict(), self._layer))

        fresh, trained = after_reset(None), after_reset(self._state)
        for key in fresh.keys() & trained.keys() & _entries(self._state).keys():
            swapped = after_reset(_with_entries(self._state, {key: fresh[key]}))
            if data_equivalence(swapped.get(key), trained[key], exact=True):
                yield key

    def _load(self, state: Any) -> None:
        self._saver.load_state_dict(plain_copy(state, self._layer))

    def _reset(self, reset: Callable[..., Any], **options: Any) -> Any:
        self._load(self._state)
        return reset(**options)

    def _step(self, step: Callable[..., Any], action: Any) -> Any:
        now = _entries(self._saver.state_dict()) if self._episodes_own else {}
        self._load(_with_entries(self._state, {key: now[key] for key in self._episodes_own}))
        return step(action)


def _entries(state: Any) -> dict[Any, Any]:
    """A state that is no dict is one entry. So is a table, whose keys are not names."""
    return state if isinstance(state, dict) and all(f"{key}".isidentifier() for key in state) else {None: state}


def _with_entries(state: Any, entries: dict[Any, Any]) -> Any:
    if None in entries:
        return entries[None]
    return {**state, **entries} if entries else state


def _stateful(env: gym.Env, prefix: str, episodic: bool) -> Iterator[tuple[str, Any, Any]]:
    """Innermost first. A frozen `ReseedWrapper` would play one episode over and over."""
    ranks = Counter[str]()
    for layer in chain(env)[-2::-1]:
        name, saver = type(layer).__name__, saver_of(layer)
        if saver is None and not episodic and (is_users(type(layer)) or name in _TRANSFORMS):
            saver = Captured(layer)
        if saver is not None and not is_a(layer, "ReseedWrapper"):
            ranks[name] += 1
            yield f"{prefix}{name} {ranks[name]}", layer, saver
