"""Training from Python. `dqn-run` goes through the same steps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from dqn_runner.config.compose import compose_from, typed_keys, validate
from dqn_runner.config.effects import idle_warnings
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import Override, parse
from dqn_runner.config.resume import amend, check_changes
from dqn_runner.config.schema import Config
from dqn_runner.errors import InputError, warn
from dqn_runner.storage.manifest import is_sweep


def train(
    config: Sequence[str] | DictConfig | Mapping[str, Any] | Config = (), *, quiet: bool = False
) -> dict[str, Any]:
    """Train one run, or continue the one that `resume` names, and return its summary.

    `config` is a list of overrides as `dqn-run` takes them, a config composed with Hydra, or a run's `config.yaml` as
    a mapping. Raises `InputError` for a bad config, `RunError` for a failure while running, and `Interrupted` once a
    signal has stopped and saved the run.
    """
    if isinstance(config, str):
        raise InputError(f"train takes a list of overrides, as in train({config.split()}).")
    if isinstance(config, Config):
        return start(_checked_against_saved(config), quiet=quiet)
    if isinstance(config, Mapping):
        return start(_checked_against_saved(validate(config)), quiet=quiet)
    overrides = parse(config)
    return start(configure(Library(), overrides), overrides, quiet=quiet)


def configure(library: Library, overrides: Sequence[Override]) -> Config:
    """The config of a new run, or of a resumed one if `resume` was typed."""
    resume = resume_path(overrides)
    if resume is None:
        return _checked_against_saved(compose_from(library, overrides))
    if is_sweep(resume):
        raise InputError(
            f"{resume} is a sweep, and train runs one job. Give a job's folder, or use dqn-run resume={resume}."
        )

    from dqn_runner.storage.folder import find_run

    folder, _ = find_run(resume)
    saved = folder.read_config()
    config = amend(saved, overrides, folder.read_summary().get("overrides", ()), folder.path)
    _check_run_dir(config, folder.path)
    return config


def resume_path(overrides: Sequence[Override]) -> Path | None:
    value = {override.key: override.value for override in overrides}.get("resume")
    if value == "":
        raise InputError("resume= has no value. Give a run folder, one of its checkpoints, or a sweep folder.")
    return None if value is None else Path(value).expanduser()


def start(config: Config, overrides: Sequence[Override] = (), *, quiet: bool = False) -> dict[str, Any]:
    warn_of_idle_keys(config, overrides)

    from dqn_runner.run import session

    return session.run(config, [override.text for override in overrides], quiet=quiet)


def warn_of_idle_keys(config: Config, overrides: Sequence[Override]) -> None:
    for warning in idle_warnings(config, typed_keys(overrides)):
        warn(warning)


def _checked_against_saved(config: Config) -> Config:
    """A whole config that names a run to resume must agree with that run's own."""
    if config.resume is not None:
        from dqn_runner.storage.folder import find_run

        folder, _ = find_run(config.resume)
        check_changes(folder.read_config(), config, folder.path)
        _check_run_dir(config, folder.path)
    return config


def _check_run_dir(config: Config, folder: Path) -> None:
    if config.run_dir is not None and Path(config.run_dir).resolve() != folder.resolve():
        raise InputError(
            f"run_dir={config.run_dir} is not the folder being resumed, {folder}. Leave run_dir out, "
            f"copy the folder first, or start a new run from its weights with init_from={folder}."
        )
