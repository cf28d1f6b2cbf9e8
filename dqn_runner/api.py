"""Training from Python. `dqn-run` goes through the same steps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from dqn_runner.base.callback import Callback
from dqn_runner.config.keys import within
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import Override, is_hydras, is_sweep_setting, parse
from dqn_runner.config.partial import as_overrides, is_whole
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import as_dict
from dqn_runner.errors import InputError, warn
from dqn_runner.run.configure import (
    checked_against_saved,
    configure,
    given_config,
    resume_path,
    typing_warnings,
    with_latest,
)

_UNNAMED = "function"  # as `env.id`, until the function has shown what it makes


def train(
    config: Sequence[str] | DictConfig | Mapping[str, Any] | Config = (),
    *,
    env: Callable[..., Any] | None = None,
    callbacks: Sequence[Callback] = (),
    quiet: bool = False,
) -> dict[str, Any]:
    """Train one run, or continue the one that `resume` names, and return its summary.

    `config` is a list of overrides as `dqn-run` takes them, a nested dict of what differs from the defaults, a config
    composed with Hydra, or a run's `config.yaml` as a mapping. `env` is a function that returns a new env or vector
    env, in place of `env.id`. `callbacks` come after those that the config names. Raises `InputError` for a bad config,
    `RunError` for a failure while running, and `Interrupted` once a signal has stopped and saved the run.
    """
    from dqn_runner.envs import given

    if isinstance(config, str):
        raise InputError(f"train takes a list of overrides, as in train({config.split()}).")
    with given.offering(env):
        overrides: list[Override] = []
        if isinstance(config, Config) or (isinstance(config, Mapping) and is_whole(config)):
            whole = checked_against_saved(config if isinstance(config, Config) else given_config(config))
            whole = _fitted_to(env, whole) if env and not whole.resume else whole
        else:
            overrides = list(as_overrides(as_dict(config))) if isinstance(config, Mapping) else parse(config)
            overrides = with_latest(overrides)
            _warn_of_hydras(overrides)
            typed = [*(_implied_by_function(overrides) if env and not resume_path(overrides) else []), *overrides]
            whole = configure(Library(), typed)
            whole = _fitted_to(env, whole, typed) if env and not whole.resume else whole
        given.check_expected(whole.env, env)
        return start(whole, overrides, callbacks=callbacks, quiet=quiet)


def _fitted_to(function: Callable[..., Any], config: Config, typed: Sequence[Override] = ()) -> Config:
    """With what the function turns out to make. If `typed` made the config, a vector env's size may set `num_envs`."""
    from dqn_runner.envs import given

    name, size, is_game = given.try_out(function, config.env.kwargs, config.num_envs)
    if is_game and not config.env.game:
        raise InputError("env= returned a PettingZoo game. Add env=pettingzoo to the overrides, for self-play.")
    if size not in (None, config.num_envs) and typed and all(each.key != "num_envs" for each in typed):
        config = configure(Library(), [*typed, *parse([f"num_envs={size}"])])
    found = {"given": True, "id": name if config.env.id == _UNNAMED else config.env.id}
    found |= {"vectorized": True} if size else {}
    return config.model_copy(update={"env": config.env.model_copy(update=found)})


def _implied_by_function(overrides: Sequence[Override]) -> list[Override]:
    keys = {override.key for override in overrides}
    implied = ("env=gym", f"env.id={_UNNAMED}", "env.given=true")
    return [each for each in parse(implied) if each.key not in keys]


def _warn_of_hydras(overrides: Sequence[Override]) -> None:
    for key in (override.key for override in overrides if is_hydras(override.key)):
        if not (within(key, "hydra.run", "hydra.job.config", "hydra.searchpath") or is_sweep_setting(key)):
            warn(f"{key} has no effect in train, which is not a Hydra application. It works with dqn-run.")


def start(
    config: Config, overrides: Sequence[Override] = (), *, callbacks: Sequence[Callback] = (), quiet: bool = False
) -> dict[str, Any]:
    warn_of_typing(config, overrides)

    from dqn_runner.run import session

    return session.run(config, [override.text for override in overrides], callbacks=callbacks, quiet=quiet)


def warn_of_typing(config: Config, overrides: Sequence[Override]) -> None:
    for warning in typing_warnings(config, overrides):
        warn(warning)
