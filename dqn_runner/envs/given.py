"""An env that comes from a function given to `train`, and not from a registered id."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import SyncVectorEnv, VectorEnv

from dqn_runner.config.schema import EnvConfig
from dqn_runner.config.secrets import revealed
from dqn_runner.envs.layers import is_a
from dqn_runner.errors import InputError, brief

EnvFunction = Callable[..., gym.Env | VectorEnv]
_OFFERED: list[EnvFunction | None] = [None]


def offered() -> EnvFunction | None:
    return _OFFERED[-1]


@contextmanager
def offering(function: EnvFunction | None) -> Iterator[None]:
    if function is not None and not callable(function):
        raise InputError(
            f"env= takes a function that returns a new env, and got {type(function).__name__}. Give the class, as in "
            "env=Maze, or write env=lambda: Maze(9). A registered id goes in the config, as env.id."
        )
    _OFFERED.append(function or offered())
    try:
        yield
    finally:
        _OFFERED.pop()


def spec_of(cfg: EnvConfig) -> EnvSpec:
    if (function := offered()) is None:
        raise InputError(
            f"This run's env, {cfg.id}, came from a function. Give it again, as in train(['resume=RUN'], env=FUNCTION) "
            "or load_policy(RUN, env=FUNCTION). dqn-eval takes a registered one in its place: env.id=my_module:Maze-v0"
        )
    if cfg.vectorized:
        return EnvSpec("Given-v0", vector_entry_point=_Maker(function, (VectorEnv,)))
    return EnvSpec("Given-v0", _Maker(function, (gym.Env,)))


def check_expected(cfg: EnvConfig, function: EnvFunction | None) -> None:
    if function is not None and not cfg.given:
        raise InputError(f"This run's env is the registered {cfg.id}, so env= would not be used. Leave it out.")


def try_out(function: EnvFunction, kwargs: dict[str, Any], num_envs: int) -> tuple[str, int | None, bool]:
    """What reports call the task (its id if it has one, else its class), its size if it is a vector env, and
    whether it is a game.
    """
    try:
        env = _Maker(function, (gym.Env, VectorEnv))(num_envs, **revealed(kwargs))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"env= failed with env.kwargs={kwargs} ({brief(error)}). It must return a new env.") from error
    with closing(env):
        if is_a(env, "AECEnv"):
            return env.metadata.get("name", type(env.unwrapped).__name__), None, True
        base = env.unwrapped.envs[0].unwrapped if isinstance(env.unwrapped, SyncVectorEnv) else env.unwrapped
        size = env.num_envs if isinstance(env, VectorEnv) else None
        return base.spec.id if base.spec else type(base).__name__, size, False


@dataclass(frozen=True)
class _Maker:
    function: EnvFunction
    kinds: tuple[type, ...]  # what it may return

    def __call__(self, size: int | None = None, /, **kwargs: Any) -> Any:
        named = inspect.signature(self.function).parameters
        mode = None if "render_mode" in named else kwargs.pop("render_mode", None)
        env: Any = self.function(**({"num_envs": size} if size and "num_envs" in named else {}) | kwargs)
        if not (issubclass(type(env), self.kinds) or is_a(env, "AECEnv")):
            kinds = " or ".join("gymnasium.Env" if kind is gym.Env else "vector env" for kind in self.kinds)
            raise InputError(f"env= returned {type(env).__name__}. It must return a new {kinds}.")
        bare = vars(env.unwrapped)
        if bare.get("_given_to_dqn_runner"):
            raise InputError(
                "env= returned the same env twice, and evaluation would disturb training. Build it inside the function."
            )
        bare["_given_to_dqn_runner"] = True
        if mode is not None:
            bare["render_mode"] = mode
        return env
