"""Envs of the old `gym` package, through Shimmy."""

import importlib
import inspect
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.utils.step_api_compatibility import convert_to_terminated_truncated_step_api

from dqn_runner.errors import InputError, brief, import_extra


def find(env_id: str, name: str) -> EnvSpec | None:
    """The old package's entry for `name`, as Gymnasium's. Its `make` would add wrappers that suit only its last API."""
    old = import_extra("gym", "legacy", "env.legacy=true")
    import_extra("shimmy.openai_gym_compatibility", "legacy", "env.legacy=true")
    try:
        if name.startswith("MineRL") and name not in getattr(old.envs.registry, "env_specs", old.envs.registry):
            importlib.import_module("minerl")
        spec = old.spec(name)
    except ImportError as error:
        raise InputError(f"env.id={env_id} needs MineRL ({brief(error)}). Install it as its own docs say.") from error
    except old.error.Error:
        return None
    kwargs = getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {})
    return adapted(EnvSpec("Legacy-v0", spec.entry_point, max_episode_steps=spec.max_episode_steps, kwargs=kwargs))


def adapted(spec: EnvSpec) -> EnvSpec:
    make = partial(_make, spec.entry_point)
    return EnvSpec(spec.id, make, max_episode_steps=spec.max_episode_steps, kwargs=spec.kwargs)


def _make(entry_point: Any, render_mode: str | None = None, **kwargs: Any) -> gym.Env:
    from shimmy.openai_gym_compatibility import GymV26CompatibilityV0

    create = load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point
    if render_mode and "render_mode" in inspect.signature(create).parameters:
        kwargs["render_mode"] = render_mode
    old = create(**kwargs)
    if not hasattr(old, "render_mode"):  # Shimmy reads it
        old.render_mode = None
    return Legacy(old if isinstance(old, gym.Env) else GymV26CompatibilityV0(env=old), old, render_mode)


class Legacy(gym.Wrapper):
    """The old package changed `reset`, `step` and `render` one at a time, so an env may have any mix of old and new."""

    def __init__(self, env: gym.Env, old: Any, render_mode: str | None) -> None:
        super().__init__(env)
        self._old, self._mode = old, render_mode
        self._takes_seed = "seed" in inspect.signature(getattr(old, "unwrapped", old).reset).parameters
        self.metadata = {
            **env.metadata,
            "render_modes": env.metadata.get("render.modes") or env.metadata.get("render_modes", []),
        }

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        gym.Env.reset(self.unwrapped, seed=seed)  # seeds `np_random`, for wrappers
        if not self._takes_seed and seed is not None and hasattr(self._old, "seed"):
            self._old.seed(seed)
        result = self._old.reset(seed=seed) if self._takes_seed else self._old.reset()
        has_info = self._takes_seed and isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def step(self, action: Any) -> Any:
        result = self._old.step(action)
        return (
            result
            if len(result) == 5
            else convert_to_terminated_truncated_step_api((result[0], result[1], result[2], dict(result[3] or {})))
        )

    def render(self) -> Any:
        return (
            self._old.render(mode=self._mode)
            if "mode" in inspect.signature(self._old.render).parameters
            else self._old.render()
        )
