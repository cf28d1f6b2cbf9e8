"""From an env's config to a Gymnasium env."""

import copy
import importlib
import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv

from dqn_runner.config.schema import EnvConfig
from dqn_runner.config.secrets import revealed
from dqn_runner.envs import games, given, tasks
from dqn_runner.envs.actions import action_layout
from dqn_runner.envs.layers import as_tuples, chain
from dqn_runner.envs.resets import unmask_ends
from dqn_runner.envs.vector.first import FirstEnv
from dqn_runner.envs.vector.make import make_vector
from dqn_runner.errors import InputError, brief, did_you_mean, import_extra, missing_extra
from dqn_runner.system.seeding import host_streams_kept
from dqn_runner.system.targets import allow_local_imports, locate

tasks.register()

# The extra that provides an entry point, by how the entry point's name starts.
_EXTRAS = {"gymnasium.envs.box2d": "box2d", "dqn_runner.envs.fetch": "minigrid"}

TRAIN_WRAPPERS_CHANGE = "env.train_wrappers change {}, and evaluation would not. Move that wrapper to env.wrappers."

Tap = Callable[[gym.Env], gym.Env]
"""Wraps an evaluation's env, to listen in on it."""


class CannotOpen(InputError):
    """The env's constructor failed. If an instance is open already, that is the likelier cause."""

    def __init__(self, fault: str, advice: str) -> None:
        super().__init__(fault, advice)
        self.fault = fault

    def __str__(self) -> str:
        return " ".join(self.args)

    def beside_another(self, remedy: str) -> InputError:
        return InputError(f"{self.fault} One instance opened, so it may allow only one at a time. {remedy}")


def make_env(cfg: EnvConfig, render_mode: str | None = None) -> gym.Env:
    """The task: the env with `env.wrappers` as they start out, and no learning aid."""
    return Recipe.resolve(cfg, render_mode).build_single().task


def is_atari(cfg: EnvConfig) -> bool:
    return cfg.exists and not (cfg.legacy or cfg.given) and _package(_find(cfg).entry_point) == "ale_py"


def is_vectorized(cfg: EnvConfig) -> bool:
    return cfg.vectorized or _find(cfg).entry_point is None


class Stack(NamedTuple):
    """One env, or one vector env, at three depths of its wrappers."""

    bare: Any
    task: Any  # with `env.wrappers`: its rewards are the scores
    top: Any  # with the learning aids, if it is built for training


@dataclass(frozen=True)
class Recipe:
    """A config with its names looked up, so that a process that lacks the user's script can build the env."""

    cfg: EnvConfig
    spec: EnvSpec
    wrappers: Mapping[str, Sequence[Callable[..., gym.Env]]]  # by the key that lists them
    render_mode: str | None
    training: bool
    num_envs: int = 1  # in its pool
    tap: Tap | None = None

    @classmethod
    def resolve(cls, cfg: EnvConfig, render_mode: str | None = None, training: bool = False) -> "Recipe":
        spec = _find(cfg)
        if cfg.reset_options and (cfg.legacy or is_atari(cfg)):
            kind = "An env of the old gym package" if cfg.legacy else "An Atari game"
            raise InputError(f"{kind} takes no options in its reset. Leave env.reset_options out, and try env.kwargs.")
        if is_vectorized(cfg):
            if spec.vector_entry_point is None:
                raise InputError(
                    f"{cfg.id} has no vector_entry_point. Set env.vectorized=false, and num_envs still works."
                )
            spec = replace(spec, entry_point=None, vector_entry_point=_creator(spec, spec.vector_entry_point))
        else:
            spec = replace(
                spec, entry_point=_creator(spec, spec.entry_point), order_enforce=False, disable_env_checker=True
            )
        wrappers: dict[str, list[Any]] = {"wrappers": [], "train_wrappers": []}
        for key, found in wrappers.items():
            for i, entry in enumerate(getattr(cfg, key)):
                if entry.target is None:
                    raise InputError(f"env.{key}[{i}] has no _target_. Write 'env.{key}=[{{_target_: my.Wrapper}}]'.")
                found.append(locate(entry.target, f"env.{key}[{i}]._target_"))
        recipe = cls(cfg, spec, wrappers, render_mode, training)
        return replace(recipe, cfg=cfg.model_copy(update={"action_mask": recipe._tried_game()})) if cfg.game else recipe

    def _tried_game(self) -> bool:
        """Returns whether it has masks."""
        with host_streams_kept():
            game: Any = replace(self, render_mode=None).build().bare.unwrapped
            try:
                return game.try_out()
            except InputError:
                raise
            except Exception as error:
                raise InputError(f"{self.cfg.id} fails in a game of random moves ({brief(error)}).") from error

    @property
    def vectorized(self) -> bool:
        return self.spec.entry_point is None

    def build_single(self) -> Stack:
        """Of a vector env, its first."""
        stack = self.build()
        if self.vectorized:
            stack = Stack(*[FirstEnv(stack.top)] * 3)
        return stack if self.tap is None else Stack(stack.bare, *[self.tap(stack.task)] * 2)

    def build(self) -> Stack:
        try:
            env = self._adapted()
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            old = "gym" in sys.modules and not self.cfg.legacy and isinstance(error, TypeError) and not error.__cause__
            advice = "If it is an env of the old gym package, set env.legacy=true." if old else "Check its arguments."
            advice += " The options of its reset go under env.reset_options." * ("options" in self.cfg.kwargs)
            raise CannotOpen(
                f"env.id={self.cfg.id} cannot be built with env.kwargs={self.cfg.kwargs} ({_brief(error)}).", advice
            ) from error
        try:
            if self.cfg.game:  # its wrappers are PettingZoo's, so they go inside
                game = games.TwoPlayerGame(self._wrapped(games.unchecked(env), "wrappers"), self.cfg.id)
                return Stack(*[self._limited(game)] * 3)
            bare, inner_aids = _without_aids(env if self.vectorized else self._limited(env))
            task, outer_aids = _without_aids(self._wrapped(bare, "wrappers"))
            if not self.vectorized:
                unmask_ends(task)
            action_layout(task.single_action_space if self.vectorized else task.action_space, self.cfg)
            return Stack(bare, task, self._aided(task, inner_aids + outer_aids) if self.training else task)
        except InputError:
            env.close()
            raise

    def _aided(self, task: gym.Env, aids: list[gym.Wrapper]) -> gym.Env:
        env = task
        for aid in aids:
            aid.env, env = env, aid
        env = self._wrapped(env, "train_wrappers")
        if env is not task and (env.observation_space, env.action_space) != (task.observation_space, task.action_space):
            raise InputError(TRAIN_WRAPPERS_CHANGE.format("the env's spaces"))
        return env

    def _adapted(self) -> Any:
        """The env with its family's preprocessing. The adapters are imported late, as their packages are optional."""
        if create := self.vectorized and self.spec.vector_entry_point:
            atari = not self.cfg.given and _package(create) == "ale_py"
            kwargs = self._arguments(create, self.cfg.kwargs)
            return make_vector(self.spec, self.cfg, self.num_envs, kwargs, atari)
        if self.cfg.game and callable(game := self.spec.entry_point):
            return game(**self._arguments(game, self.cfg.kwargs))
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

    def _bare(self, **arguments: Any) -> gym.Env:
        spec = replace(self.spec, max_episode_steps=self._limit() if self.spec.additional_wrappers else None)
        return gym.make(spec, **self._arguments(spec.entry_point, arguments))

    def _arguments(self, create: Any, typed: Mapping[str, Any]) -> dict[str, Any]:
        kwargs = _arguments(getattr(create, "function", create), revealed(typed))
        return kwargs if self.render_mode is None else {**kwargs, "render_mode": self.render_mode}

    def _limit(self) -> int | None:
        if self.cfg.max_episode_steps is not None:
            return self.cfg.max_episode_steps or None
        return None if "max_episode_steps" in self.cfg.kwargs else self.spec.max_episode_steps

    def _limited(self, env: gym.Env) -> gym.Env:
        """Outside the family's preprocessing. Wrappers that the id registers have the limit inside them already."""
        if self.cfg.max_episode_steps is not None and isinstance(env.unwrapped, tasks.Task):
            env.unwrapped.limit = None
        limit = None if self.spec.additional_wrappers else self._limit()
        return gym.wrappers.TimeLimit(env, limit) if limit else env

    def _wrapped(self, env: gym.Env, key: str) -> gym.Env:
        kind, what = (VectorEnv, "a vector env") if self.vectorized else (gym.Env, "an env")
        if self.cfg.game:
            kind, what = importlib.import_module("pettingzoo").AECEnv, "a PettingZoo env"
        for wrap, entry in zip(self.wrappers[key], getattr(self.cfg, key), strict=True):
            if self.vectorized and isinstance(wrap, type) and issubclass(wrap, gym.Wrapper):
                raise InputError(
                    f"env.{key}: {entry.target} wraps a single env, and {self.cfg.id} is a vector env. "
                    "Use a wrapper for those, such as one from gymnasium.wrappers.vector."
                )
            try:
                env = wrap(env, **_arguments(wrap, revealed(entry.arguments)))
            except Exception as error:
                raise InputError(
                    f"env.{key}: {entry.target} cannot wrap {self.cfg.id} ({_brief(error)}). "
                    "It is called with the env and the entry's other keys."
                ) from error
            if not isinstance(env, kind):
                raise InputError(f"env.{key}: {entry.target} returned {type(env).__name__}. It must return {what}.")
        return env


def _without_aids(env: Any) -> tuple[Any, list[Any]]:
    """Unlink each `NormalizeReward`: its scale drifts, so it is no part of a score wherever it was put."""
    aids: list[Any] = []
    outer = None
    for layer in chain(env):
        if not isinstance(layer, gym.wrappers.NormalizeReward | gym.wrappers.vector.NormalizeReward):
            outer = layer
            continue
        aids.insert(0, layer)
        if outer is None:
            env = layer.env
        else:
            outer.env = layer.env
    return env, aids


def _arguments(function: Any, typed: Mapping[str, Any]) -> dict[str, Any]:
    """A copy for one instance, which may change it. YAML has no tuples, so a list becomes one where one is asked."""
    arguments = copy.deepcopy(dict(typed))
    for name, value in arguments.items():
        if isinstance(value, list) and (parameter := _parameter(function, name)) is not None:
            asked = re.findall(r"tuple|list", str(parameter.annotation).lower())
            if asked[:1] == ["tuple"] or isinstance(parameter.default, tuple):
                arguments[name] = tuple(value) if "list" in asked else as_tuples(value)
    return arguments


def _parameter(function: Any, name: str) -> inspect.Parameter | None:
    """A class may pass the argument on to its parents."""
    for each in [kind.__init__ for kind in function.__mro__] if isinstance(function, type) else [function]:  # type: ignore[misc]
        if name in (parameters := inspect.signature(each).parameters):
            return parameters[name]
    return None


def _find(cfg: EnvConfig) -> EnvSpec:
    if cfg.given:
        return given.spec_of(cfg)
    if not cfg.exists:
        raise InputError(
            "This run has no simulator: it was trained on logs. For an estimate, use dqn-eval --data FILE."
        )
    env_id = cfg.id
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
    if cfg.game:
        return games.find(env_id, name)
    if cfg.legacy:
        from dqn_runner.envs import legacy

        return legacy.find(env_id, name) or legacy.adapted(_registered(env_id, name))
    return _registered(env_id, name)


def _registered(env_id: str, name: str) -> EnvSpec:
    if name not in gym.registry:
        _register_family(name)
    if name in gym.registry:
        return gym.registry[name]
    versions = [spec for key, spec in gym.registry.items() if key.rpartition("-v")[0] == name]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0)
    if "gym" in sys.modules and name in getattr(registry := sys.modules["gym"].envs.registry, "env_specs", registry):
        raise InputError(f"env.id={env_id} is registered with the old gym package. Set env.legacy=true.")
    if name.startswith("classic/") or name in getattr(sys.modules.get("pettingzoo"), "aec_registry", ()):
        raise InputError(f"env.id={env_id} is a PettingZoo game. Choose env=pettingzoo.")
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


def _creator(spec: EnvSpec, entry_point: Any) -> Any:
    if not isinstance(entry_point, str):
        return entry_point
    try:
        return load_env_creator(entry_point)
    except Exception as error:
        for prefix, extra in _EXTRAS.items():
            if entry_point.startswith(prefix):
                raise missing_extra(extra, f"env.id={spec.id}") from error
        raise InputError(
            f"env.id={spec.id}: {entry_point} cannot be imported ({_brief(error)}). Install what it needs."
        ) from error


def _package(entry_point: object) -> str:
    name = entry_point if isinstance(entry_point, str) else getattr(entry_point, "__module__", "")
    return name.partition(".")[0]


def _brief(error: BaseException) -> str:
    if isinstance(error, TypeError) and error.__cause__:
        error = error.__cause__  # Gymnasium's own message repeats every argument
    return brief(error)
