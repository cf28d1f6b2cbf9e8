"""From an env's config to a Gymnasium env."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs import tasks
from dqn_runner.envs.spaces import action_layout
from dqn_runner.errors import InputError, did_you_mean, import_extra, missing_extra
from dqn_runner.system.targets import allow_local_imports, locate

tasks.register()

# The extra that provides an entry point, by how the entry point's name starts.
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "dqn_runner.envs.fetch": "minigrid"}


def make_env(cfg: EnvConfig, render_mode: str | None = None) -> gym.Env:
    return Recipe.resolve(cfg, render_mode).build()


def is_atari(cfg: EnvConfig) -> bool:
    return _package(_find(cfg.id).entry_point) == "ale_py"


@dataclass(frozen=True)
class Recipe:
    """A config with its names looked up, so that a process that lacks the user's script can build the env."""

    cfg: EnvConfig
    spec: EnvSpec
    wrappers: tuple[Callable[..., gym.Env], ...]
    render_mode: str | None

    @classmethod
    def resolve(cls, cfg: EnvConfig, render_mode: str | None = None) -> "Recipe":
        spec = _find(cfg.id)
        spec = replace(spec, entry_point=_creator(spec), order_enforce=False, disable_env_checker=True)
        wrappers = []
        for i, wrapper in enumerate(cfg.wrappers):
            if wrapper.target is None:
                raise InputError(f"env.wrappers[{i}] has no _target_. Write it as {{_target_: my_module.MyWrapper}}.")
            wrappers.append(locate(wrapper.target, f"env.wrappers[{i}]._target_"))
        return cls(cfg, spec, tuple(wrappers), render_mode)

    def build(self) -> gym.Env:
        try:
            env = self._adapted()
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"env.id={self.cfg.id} cannot be built with env.kwargs={self.cfg.kwargs} ({_brief(error)}). "
                "Check the env's arguments."
            ) from error
        try:
            env = self._wrapped(self._limited(env))
            action_layout(env.action_space, self.cfg.id)
        except InputError:
            env.close()
            raise
        return env

    def _adapted(self) -> gym.Env:
        """The env with its family's preprocessing. The adapters are imported late, as their packages are optional."""
        package = _package(self.spec.entry_point)
        if package == "ale_py":
            from dqn_runner.envs.atari import make_atari

            return make_atari(self._bare, self.cfg)
        if package == "vizdoom":
            from dqn_runner.envs.doom import make_doom

            return make_doom(self._bare, self.cfg)
        env = self._bare(**self.cfg.kwargs)
        if package == "minatar":
            from dqn_runner.envs.minatar import MinAtar

            return MinAtar(env)
        return env

    def _bare(self, **kwargs: Any) -> gym.Env:
        if self.render_mode is not None:
            kwargs["render_mode"] = self.render_mode
        return gym.make(replace(self.spec, max_episode_steps=None), **kwargs)

    def _limited(self, env: gym.Env) -> gym.Env:
        limit = self.cfg.max_episode_steps
        if limit is None:
            limit = None if "max_episode_steps" in self.cfg.kwargs else self.spec.max_episode_steps
        elif isinstance(env.unwrapped, tasks.Task):
            env.unwrapped.limit = None
        return gym.wrappers.TimeLimit(env, limit) if limit else env

    def _wrapped(self, env: gym.Env) -> gym.Env:
        for wrap, entry in zip(self.wrappers, self.cfg.wrappers, strict=True):
            try:
                env = wrap(env, **entry.arguments)
            except Exception as error:
                raise InputError(
                    f"env.wrappers: {entry.target} cannot wrap {self.cfg.id} ({_brief(error)}). "
                    "It is called with the env and the entry's other keys."
                ) from error
            if not isinstance(env, gym.Env):
                raise InputError(f"env.wrappers: {entry.target} returned {type(env).__name__}. It must return an env.")
        return env


def _find(env_id: str) -> EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        allow_local_imports()
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(
                f"env.id={env_id}: {module} cannot be imported ({_brief(error)}). "
                "Install its package, or run from the folder that holds it."
            ) from error
    if name not in gym.registry:
        _register_family(name)
    if name in gym.registry:
        return gym.registry[name]
    versions = [spec for key, spec in gym.registry.items() if key.rpartition("-v")[0] == name]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    raise InputError(
        f"env.id={env_id} is not a registered env.{did_you_mean(name, gym.registry)} "
        "For your own env, write env.id=my_module:MyEnv-v0, where my_module calls gymnasium.register."
    )


def _register_family(name: str) -> None:
    """Import the package that would register the id."""
    purpose = f"env.id={name}"
    family = name.lower()
    if family.startswith(("minigrid", "babyai")):
        import_extra("minigrid", "minigrid", purpose)
    elif family.startswith("vizdoom"):
        import_extra("vizdoom.gymnasium_wrapper", "vizdoom", purpose)
    elif family.startswith("minatar"):
        minatar = import_extra("minatar.gym", "minatar", purpose)
        if "MinAtar/Breakout-v0" not in gym.registry:
            minatar.register_envs()
    else:
        importlib.import_module("ale_py")


def _creator(spec: EnvSpec) -> Any:
    if not isinstance(spec.entry_point, str):
        return spec.entry_point
    try:
        return load_env_creator(spec.entry_point)
    except Exception as error:
        for prefix, extra in _EXTRAS.items():
            if spec.entry_point.startswith(prefix):
                raise missing_extra(extra, f"env.id={spec.id}") from error
        raise InputError(
            f"env.id={spec.id}: {spec.entry_point} cannot be imported ({_brief(error)}). Install what it needs."
        ) from error


def _package(entry_point: object) -> str:
    name = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return name.partition(".")[0]


def _brief(error: BaseException) -> str:
    if isinstance(error, TypeError) and error.__cause__:
        error = error.__cause__  # Gymnasium's own message repeats every argument
    return " ".join(f"{type(error).__name__}: {error}".split())
