"""An env as its layers, and the state that they carry from one episode to the next."""

from functools import lru_cache, reduce
from typing import Any

import gymnasium as gym

from dqn_runner.system.plain import plain_copy

# In these modules and classes, an episode depends only on its seed and its actions.
_EPISODIC: tuple[str, ...] = (
    "gymnasium.envs.",
    "dqn_runner.envs.",
    "ale_py.",
    "minigrid.envs.",
    "minatar.",
    "vizdoom.",
)
_EPISODIC += ("pettingzoo.classic.",)
_EPISODIC_WRAPPERS = {
    *("TimeLimit", "OrderEnforcing", "RecordEpisodeStatistics", "ClipReward", "ClipAction", "RescaleAction"),
    *("DiscretizeAction", "StickyAction", "RepeatAction", "DelayObservation", "DtypeObservation", "FilterObservation"),
    *("DiscretizeObservation", "FlattenObservation", "FrameStackObservation", "GrayscaleObservation", "NoDeath"),
    *("ResizeObservation", "ReshapeObservation", "RescaleObservation", "TimeAwareObservation", "ImgObsWrapper"),
    *("OneHotPartialObsWrapper", "RGBImgObsWrapper", "RGBImgPartialObsWrapper", "FullyObsWrapper", "FlatObsWrapper"),
    *("DictObservationSpaceWrapper", "ViewSizeWrapper", "DirectionObsWrapper", "SymbolicObsWrapper"),
    "NumpyToTorch",
}
_KNOWN = (*_EPISODIC, "gymnasium.", "minigrid.", "shimmy.", "pettingzoo.utils.env", "builtins", "typing", "abc")
_WRAPPERS = gym.Wrapper, gym.vector.VectorWrapper
_LIBRARIES = ("gymnasium.wrappers.", "minigrid.wrappers")
# All that these wrappers of those libraries carry, as they have no `state_dict`. A vector one has other names.
_ATTRIBUTES = {
    "NormalizeObservation": ("obs_rms.mean", "obs_rms.var", "obs_rms.count"),
    "NormalizeReward": (
        "return_rms.mean",
        "return_rms.var",
        "return_rms.count",
        "discounted_reward",
        "accumulated_reward",
        "_prev_dones",
    ),
    "ActionBonus": ("counts",),
    "PositionBonus": ("counts",),
    "ReseedWrapper": ("seed_idx",),
}


def chain(env: Any) -> list[Any]:
    """The env's layers, outermost first. Below the first env of a vector env come that one's."""
    layers: list[Any] = [env]
    while (wraps := isinstance(env, _WRAPPERS) or _wraps_game(env)) or is_a(env, "FirstEnv"):
        layers.append(env := env.env if wraps else env.vector_env)
    return layers


def _wraps_game(layer: Any) -> bool:
    return (is_a(layer, "AECEnv") or is_a(layer, "TwoPlayerGame")) and is_a(vars(layer).get("env"), "AECEnv")


def single_layers(env: gym.Env) -> list[Any]:
    """Those that are no vector envs, with the layers of a `SyncVectorEnv`'s first env."""
    inner = [layer for first in inner_envs(env)[:1] for layer in chain(first)]
    return [layer for layer in chain(env) if not isinstance(layer, gym.vector.VectorEnv)] + inner


def inner_envs(env: Any) -> list[gym.Env]:
    """Those of a `SyncVectorEnv`, the one kind of vector env whose envs are within reach."""
    base = chain(env)[-1]
    return list(base.envs) if isinstance(base, gym.vector.SyncVectorEnv) else []


def is_a(value: object, class_name: str) -> bool:
    """`isinstance` for a class from an optional package."""
    return class_name in _class_names(type(value))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _class_names(kind: type) -> set[str]:
    return {each.__name__ for each in kind.__mro__}


class Layers:
    def __init__(self, env: gym.Env, declared_episodic: bool = False) -> None:
        layers = [vars(layer).get("gym_env", layer) for layer in chain(env)]  # the old env, in place of Shimmy's shell
        self._own = [layer for layer in layers if _saves(layer)]
        self._saving = [
            *self._own,
            *(_Attributes(layer) for layer in layers if _attributes(layer) and not _saves(layer)),
        ]
        self.opaque = not declared_episodic and not all(map(_is_known, layers))
        """Something may be carried that `state_dict` does not hold."""
        self.episodic = not (self.opaque or self._saving)
        """Nothing is carried."""
        self.whole = _saves(layers[-1])
        """The env itself has a `state_dict`."""

    def state_dict(self) -> list[Any]:
        return [plain_copy(layer.state_dict(), layer) for layer in self._saving]

    def load_state_dict(self, states: list[Any]) -> None:
        """Version 1 saved only the layers with a `state_dict` of their own."""
        for layer, state in zip(self._own if len(states) == len(self._own) else self._saving, states, strict=True):
            layer.load_state_dict(plain_copy(state, layer))


def saver_of(layer: Any) -> Any:
    """What has `state_dict` and `load_state_dict` for a layer, if anything does."""
    return layer if _saves(layer) else _Attributes(layer) if _attributes(layer) else None


def is_users(kind: type) -> bool:
    """Whether a class is from none of the libraries whose ways are known."""
    return not kind.__module__.startswith(_KNOWN)


class _Attributes:
    """`state_dict` and `load_state_dict` for a library's wrapper."""

    def __init__(self, layer: Any) -> None:
        paths = (path.split(".") for path in _attributes(layer))
        self._layer, self._paths = layer, [path for path in paths if hasattr(layer, path[0])]

    def state_dict(self) -> list[Any]:
        values = (reduce(getattr, path, self._layer) for path in self._paths)
        return [{"items": list(value.items())} if isinstance(value, dict) else value for value in values]

    def load_state_dict(self, state: list[Any]) -> None:
        for (*parents, name), value in zip(self._paths, state, strict=True):
            restored = {as_tuples(key): item for key, item in value["items"]} if isinstance(value, dict) else value
            setattr(reduce(getattr, parents, self._layer), name, restored)


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def _attributes(layer: Any) -> tuple[str, ...]:
    kinds = (kind for kind in type(layer).__mro__ if kind.__module__.startswith(_LIBRARIES))
    return next((_ATTRIBUTES[kind.__name__] for kind in kinds if kind.__name__ in _ATTRIBUTES), ())


def _is_known(layer: Any) -> bool:
    kind = type(layer)
    listed = kind.__module__.startswith(_LIBRARIES) and (
        kind.__name__ in _EPISODIC_WRAPPERS or kind.__name__ in _ATTRIBUTES
    )
    return listed or kind.__module__.startswith(_EPISODIC) or _saves(layer)


def _saves(layer: Any) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")
