"""Training from Python. `dqn-run` goes through the same steps."""

from collections.abc import Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from dqn_runner.base.callback import Callback
from dqn_runner.config.keys import within
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import Override, is_hydras, is_sweep_setting, parse
from dqn_runner.config.schema import Config
from dqn_runner.errors import InputError, warn
from dqn_runner.run.configure import checked_against_saved, configure, given_config, typing_warnings


def train(
    config: Sequence[str] | DictConfig | Mapping[str, Any] | Config = (),
    *,
    callbacks: Sequence[Callback] = (),
    quiet: bool = False,
) -> dict[str, Any]:
    """Train one run, or continue the one that `resume` names, and return its summary.

    `config` is a list of overrides as `dqn-run` takes them, a config composed with Hydra, or a run's `config.yaml` as
    a mapping. `callbacks` come after those that it names. Raises `InputError` for a bad config, `RunError` for a
    failure while running, and `Interrupted` once a signal has stopped and saved the run.
    """
    if isinstance(config, str):
        raise InputError(f"train takes a list of overrides, as in train({config.split()}).")
    if isinstance(config, Config | Mapping):
        whole = config if isinstance(config, Config) else given_config(config)
        return start(checked_against_saved(whole), callbacks=callbacks, quiet=quiet)
    overrides = parse(config)
    for override in overrides:
        if (
            is_hydras(override.key)
            and not within(override.key, "hydra.run", "hydra.job.config", "hydra.searchpath")
            and not is_sweep_setting(override.key)
        ):
            warn(f"{override.key} has no effect in train, which is not a Hydra application. It works with dqn-run.")
    return start(configure(Library(), overrides), overrides, callbacks=callbacks, quiet=quiet)


def start(
    config: Config, overrides: Sequence[Override] = (), *, callbacks: Sequence[Callback] = (), quiet: bool = False
) -> dict[str, Any]:
    warn_of_typing(config, overrides)

    from dqn_runner.run import session

    return session.run(config, [override.text for override in overrides], callbacks=callbacks, quiet=quiet)


def warn_of_typing(config: Config, overrides: Sequence[Override]) -> None:
    for warning in typing_warnings(config, overrides):
        warn(warning)
