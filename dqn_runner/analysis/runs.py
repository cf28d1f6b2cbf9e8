"""Finding run folders and reading their configs and summaries."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from dqn_runner.analysis.text import as_typed, counted, listed
from dqn_runner.config import limits, schema
from dqn_runner.config.keys import flatten
from dqn_runner.errors import InputError, printable
from dqn_runner.storage.finding import marks_a_run, walk
from dqn_runner.storage.folder import FORMAT_VERSION as RUN_VERSION
from dqn_runner.storage.manifest import FORMAT_VERSION as SWEEP_VERSION


@dataclass(frozen=True, eq=False)
class Run:
    folder: Path
    config: dict[str, Any]
    summary: dict[str, Any]
    seed: int
    task: str
    """The env's id and arguments."""
    typed: dict[str, str]
    """The keys and groups that the user overrode, with their values as typed."""

    @property
    def finished(self) -> bool:
        return self.summary["status"] == "finished"

    @property
    def is_offline(self) -> bool:
        return bool(_section(self.config, "data").get("path"))

    @property
    def failed(self) -> bool:
        return self.summary["status"] == "failed"


class _DamagedError(Exception):
    """A file cannot be used; the message says which and why."""


def load_runs(paths: Sequence[Path], notes: list[str]) -> list[Run]:
    """Every run under `paths`, once. What had to be left out is added to `notes`."""
    runs, damaged, started = [], [], set()
    jobs: dict[Path, dict[str, Any]] = {}
    for folder, files in walk(paths):
        try:
            if "sweep.json" in files:
                jobs |= _read_jobs(folder)
            if marks_a_run(files):
                started.add(folder.resolve())
                runs.append(_read_run(folder))
        except _DamagedError as error:
            damaged.append(str(error))
    absent = {folder: job for folder, job in jobs.items() if folder not in started}
    for folder, job in absent.items():
        if job.get("error") and isinstance(job.get("config"), dict):  # it failed before it had a folder
            try:
                runs.append(_make_run(folder, job["config"], job | {"status": "failed"}))
            except _DamagedError as error:
                damaged.append(str(error))
    if damaged:
        notes.append(f"Skipped {counted(len(damaged), 'damaged folder')}: {listed(damaged)}.")
    if waiting := [job for job in absent.values() if not job.get("error")]:
        notes.append(f"Not started: {counted(len(waiting), 'sweep job')}. dqn-run resume=SWEEP starts them.")
    if not runs:
        advice = " ".join(notes) or "Name a run folder, a sweep folder or a folder above them, such as outputs."
        raise InputError(printable(f"No runs to report in {listed(paths)}. {advice}"))
    return runs


def _read_run(folder: Path) -> Run:
    config = _read(folder / "config.yaml", _parse_yaml, schema.FORMAT_VERSION)
    return _make_run(folder, config, _read(folder / "summary.json", json.loads, RUN_VERSION))


def _make_run(folder: Path, config: dict[str, Any], summary: dict[str, Any]) -> Run:
    env, seed, overrides = config.get("env"), config.get("seed"), summary.get("overrides") or []
    if not (isinstance(env, dict) and isinstance(env.get("id"), str) and isinstance(seed, int)):
        raise _DamagedError(f"{folder / 'config.yaml'} lacks env.id or seed")
    if not isinstance(kwargs := env.get("kwargs") or {}, dict):
        raise _DamagedError(f"{folder / 'config.yaml'} has env.kwargs that are not a mapping")
    if not (isinstance(summary.get("status"), str) and isinstance(overrides, list)):
        raise _DamagedError(f"{folder / 'summary.json'} lacks a status or a list of overrides")
    kwargs = flatten({"options": env.get("reset_options") or {}}) | kwargs
    if env["id"] == "logs":  # estimates are comparable only on the same data, at the same discount
        data = _section(config, "data")
        kwargs |= {"gamma": _section(config, "agent").get("gamma")} | {
            key: data[key] for key in ("path", "reward") if data.get(key)
        }
    elif env.get("game") and (opponent := _section(config, "eval").get("opponent", "random")) != "random":
        kwargs |= {"opponent": opponent}
    task = " ".join([env["id"], *sorted(f"{key}={as_typed(value)}" for key, value in kwargs.items())])
    typed = {key.strip().lstrip("+~"): value for key, _, value in (str(text).partition("=") for text in overrides)}
    return Run(folder, config, summary, seed, printable(task), typed)


def _section(config: dict[str, Any], name: str) -> dict[str, Any]:
    return section if isinstance(section := config.get(name), dict) else {}


def _parse_yaml(data: bytes) -> Any:
    """As plain JSON data."""
    if len(data) > 20_000 or b"*" in data:  # a run's own is short and has no alias, and a report reads thousands
        limits.check_yaml(data)
    return json.loads(json.dumps(yaml.load(data, limits.SAFE_LOADER), default=str))


def _read_jobs(folder: Path) -> dict[Path, dict[str, Any]]:
    jobs = _read(folder / "sweep.json", json.loads, SWEEP_VERSION).get("jobs", [])
    try:
        return {(folder / str(job["folder"])).resolve(): job for job in jobs}
    except (KeyError, TypeError, ValueError) as error:
        raise _DamagedError(f"{folder / 'sweep.json'} does not list job folders") from error


def _read(path: Path, parse: Callable[[bytes], Any], newest: int) -> dict[str, Any]:
    try:
        data = parse(path.read_bytes())
    except OSError as error:
        raise _DamagedError(f"{path} cannot be read ({error.strerror})") from error
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise _DamagedError(f"{path} cannot be parsed") from error
    if not isinstance(data, dict):
        raise _DamagedError(f"{path} does not hold a mapping")
    version = data.get("format_version", newest)
    if not isinstance(version, int):
        raise _DamagedError(f"{path} has no valid format_version")
    if version > newest:
        raise InputError(
            f"{printable(str(path))} has format {version}, and this dqn-runner reads up to {newest}. "
            "Upgrade dqn-runner, or leave that folder out."
        )
    return data
