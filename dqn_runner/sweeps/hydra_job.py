"""A planned job as Hydra runs one: with its callbacks, logging, environment, working directory and `HydraConfig`."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf
from hydra.core.utils import JobReturn, JobRuntime, run_job, setup_globals
from hydra.types import HydraContext
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf, read_write

from dqn_runner.config.compose import override_dirname
from dqn_runner.config.overrides import is_hydras, split
from dqn_runner.config.schema import Config
from dqn_runner.errors import brief
from dqn_runner.system.targets import allow_local_imports


class HydraCallbacks:
    """Those in `hydra.callbacks`, built in the process that calls them. As in Hydra, one that fails gets a warning."""

    def __init__(self, config: DictConfig) -> None:
        allow_local_imports()
        self._callbacks = [instantiate(entry) for entry in config.hydra.callbacks.values()]

    def __getattr__(self, hook: str) -> Callable[..., None]:
        return partial(self._call, hook)

    def _call(self, hook: str, **arguments: Any) -> None:
        for callback in reversed(self._callbacks) if hook.endswith("_end") else self._callbacks:
            try:
                getattr(callback, hook)(**arguments)
            except Exception as error:
                warnings.warn(f"Callback {type(callback).__name__}.{hook} raised {brief(error)}", stacklevel=1)


def whole_config(
    job: Mapping[str, Any], hydra: Mapping[str, Any], sweep: Path, particular: Mapping[str, Any]
) -> DictConfig:
    setup_globals()
    place = {"mode": "MULTIRUN", "sweep": {"dir": str(sweep)}, "runtime": {"cwd": str(Path.cwd())}}
    config = OmegaConf.create(dict(job))
    config.hydra = OmegaConf.merge(OmegaConf.structured(HydraConf), hydra, place, particular)
    return config


def run_as_hydra_job(
    train: Callable[[DictConfig], Any],
    job: Mapping[str, Any],
    overrides: Sequence[str],
    hydra: Mapping[str, Any],
    sweep: Path,
    folder: Path,
    number: int,
) -> None:
    task = [text for text in overrides if not is_hydras(split(text)[1])]
    identity = {
        "num": number,
        "id": os.environ.get("SLURM_JOB_ID", str(number)),
        "override_dirname": override_dirname(task, hydra),
    }
    subdir = {"subdir": folder.relative_to(sweep).as_posix()}
    config = whole_config(job, hydra, sweep, {"job": identity, "overrides": {"task": task}, "sweep": subdir})
    result = run_hydra_job(train, config, HydraCallbacks(config), "hydra.sweep.dir", "hydra.sweep.subdir")
    result.return_value  # noqa: B018 (raises its error)


def run_hydra_job(
    task: Callable[[DictConfig], Any], config: DictConfig, callbacks: Any, folder_key: str, subfolder_key: str | None
) -> JobReturn:
    with read_write(config.hydra):
        OmegaConf.resolve(config.hydra.job.env_set)  # Hydra reads it apart from the keys that it may name
    JobRuntime.instance().set("name", config.hydra.job.name)
    return run_job(
        task, config, folder_key, subfolder_key, HydraContext(cast(Any, None), callbacks)
    )  # it composes nothing


def with_absolute_paths(config: Config) -> Config:
    """Paths mean what they meant where they were typed, though `hydra.job.chdir` is about to leave that folder."""
    allow_local_imports()

    def fixed(section: Any, *keys: str) -> Any:
        paths = {key: Path(value) for key in keys if (value := getattr(section, key))}
        return section.model_copy(
            update={key: str(path.absolute()) for key, path in paths.items() if key != "preload" or path.exists()}
        )

    return fixed(config, "run_dir", "resume", "init_from").model_copy(
        update={"buffer": fixed(config.buffer, "preload")}
    )
