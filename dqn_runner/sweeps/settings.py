"""The `hydra.sweep`, `hydra.launcher` and `hydra.sweeper` keys, under the names that Hydra's plugins give them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from dqn_runner.config.keys import flatten
from dqn_runner.config.schema import Count, PathText, PositiveCount, Section
from dqn_runner.config.validation import explain
from dqn_runner.errors import InputError, did_you_mean


class BasicLauncher(Section):
    name: str


class JoblibLauncher(BasicLauncher):
    n_jobs: int = -1


class RayLauncher(BasicLauncher):
    address: PathText | None = None
    n_jobs: PositiveCount | None = None
    cpus_per_task: PositiveCount = 1


class LocalLauncher(BasicLauncher):
    timeout_min: PositiveCount = 60
    signal_delay_s: Count = 120
    max_num_timeout: Count = 100
    cpus_per_task: PositiveCount | None = None
    gpus_per_node: Count | None = None
    mem_gb: PositiveCount | None = None


class SlurmLauncher(LocalLauncher):
    partition: PathText | None = None
    qos: PathText | None = None
    account: PathText | None = None
    comment: PathText | None = None
    constraint: PathText | None = None
    exclude: PathText | None = None
    gres: PathText | None = None
    cpus_per_gpu: PositiveCount | None = None
    gpus_per_task: Count | None = None
    mem_per_gpu: PathText | None = None
    mem_per_cpu: PathText | None = None
    array_parallelism: PositiveCount = 256
    max_array_size: PositiveCount = 1000
    setup: list[str] | None = None
    additional_parameters: dict[str, Any] | None = None


class Sampler(Section):
    name: Literal["tpe", "random"]
    seed: Count = 0
    n_startup_trials: Count = 10


class GridSweeper(Section):
    name: str
    params: Annotated[
        dict[str, Any], BeforeValidator(lambda value: flatten(value) if isinstance(value, Mapping) else value or {})
    ] = Field(default_factory=dict)
    max_batch_size: PositiveCount | None = None
    sampler: Sampler = Sampler.model_construct(name="tpe")


class OptunaSweeper(GridSweeper):
    n_trials: PositiveCount = 20
    direction: Literal["maximize", "minimize"] = "maximize"
    n_jobs: PositiveCount | None = None
    seeds: Annotated[PositiveCount, Field(le=1000)] = 1
    pruner: Annotated[Literal["none", "median", "hyperband"], BeforeValidator(lambda value: value or "none")] = "none"
    storage: PathText | None = None
    study_name: PathText | None = None


_LAUNCHERS: dict[str, type[BasicLauncher]] = {
    "basic": BasicLauncher,
    "joblib": JoblibLauncher,
    "ray": RayLauncher,
    "submitit_local": LocalLauncher,
    "submitit_slurm": SlurmLauncher,
}
_SWEEPERS: dict[str, type[GridSweeper]] = {"basic": GridSweeper, "optuna": OptunaSweeper}

LAUNCHER_NAMES = tuple(_LAUNCHERS)
_PLUGIN = "hydra_plugins.dqn_runner_plugin."

S = TypeVar("S", bound=Section)


def is_ours(plugin: Mapping[str, Any]) -> bool:
    return str(plugin.get("_target_")).startswith(_PLUGIN)


def read_launcher(data: dict[str, Any]) -> BasicLauncher:
    launcher = _read_option("launcher", _LAUNCHERS, data)
    if isinstance(launcher, JoblibLauncher) and launcher.n_jobs == 0:
        raise InputError("hydra.launcher.n_jobs cannot be 0. Give the jobs to run at once, or -1 for one on each core.")
    return launcher


def read_sweeper(data: dict[str, Any]) -> GridSweeper:
    return _read_option("sweeper", _SWEEPERS, data)


def _read_option(group: str, options: Mapping[str, type[S]], data: dict[str, Any]) -> S:
    name, data = str(data.get("name")), {key: value for key, value in data.items() if key != "_target_"}
    if name not in options:
        raise InputError(f"hydra.{group}.name={name} names no {group}. Use hydra/{group} with {', '.join(options)}.")
    fields = options[name].model_fields
    for key in data:
        if key not in fields:
            owners = [f"hydra/{group}={option}" for option, model in options.items() if key in model.model_fields]
            keys = ", ".join(field for field in fields if field != "name") or "none"
            fix = (
                f" It belongs to {' or '.join(owners)}." if owners else f"{did_you_mean(key, fields)} Its keys: {keys}."
            )
            raise InputError(f"hydra/{group}={name} has no key hydra.{group}.{key}.{fix}")
    return _read(group, options[name], data)


def _read(section: str, model: type[S], data: dict[str, Any]) -> S:
    prefix = f"hydra.{section}."
    try:
        return model.model_validate(data)
    except ValidationError as error:
        keys = [*model.model_fields, *(f"sampler.{key}" for key in Sampler.model_fields)]
        raise explain(error, [prefix + key for key in keys], prefix) from None
