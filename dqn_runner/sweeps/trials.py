"""A search's trials, read from its manifest and its jobs' folders. There is no other state to keep in step."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Job, Manifest

Curve = dict[int, float]

_SCORED = re.compile(b'"(eval_|estimate)')


@dataclass
class Trial:
    number: int
    jobs: list[Job]  # one for each seed so far
    folder: Path  # the sweep's

    @property
    def params(self) -> dict[str, Any]:
        return self.jobs[0].params

    @cached_property
    def summaries(self) -> list[dict[str, Any]]:
        return [RunFolder(self.folder / job.folder).read_summary() for job in self.jobs]

    @property
    def pruned(self) -> bool:
        return any(summary.get("status") == "pruned" for summary in self.summaries)

    @property
    def finished(self) -> bool:
        return all(summary.get("status") == "finished" for summary in self.summaries)

    @cached_property
    def score(self) -> float | None:
        """The mean of its seeds' objectives, if each has one."""
        if not self.finished:
            return None
        scores = [
            each.get(job.config["objective"]) for job, each in zip(self.jobs, self.summaries, strict=True) if job.config
        ]
        sound = [score for score in scores if isinstance(score, int | float) and math.isfinite(score)]
        return fmean(sound) if len(sound) == len(self.jobs) else None

    @cached_property
    def curve(self) -> Curve:
        return mean_curve(read_curve(self.folder / job.folder, job.config) for job in self.jobs if job.config)


def read_trials(manifest: Manifest, folder: Path) -> list[Trial]:
    jobs = defaultdict(list)
    for number, job in enumerate(manifest.jobs):
        jobs[number if job.trial is None else job.trial].append(job)
    return [Trial(number, each, folder) for number, each in jobs.items()]


def point(line: Mapping[str, Any], config: Mapping[str, Any]) -> tuple[int, float] | None:
    """A periodic evaluation, at the step that it was due: with several envs, it falls a little after."""
    key = config["objective"] if config["objective"].startswith(("eval_", "estimate")) else "eval_return_mean"
    return (line["step"] - line["step"] % (config["eval"]["every"] or 1), line[key]) if key in line else None


def read_curve(run: Path, config: Mapping[str, Any]) -> Curve:
    curve: Curve = {}
    with suppress(OSError, ValueError), RunFolder(run).metrics.open("rb") as lines:
        curve.update(found for line in lines if _SCORED.search(line) and (found := point(json.loads(line), config)))
    return curve


def mean_curve(curves: Iterable[Curve]) -> Curve:
    values = defaultdict(list)
    for curve in curves:
        for step, value in curve.items():
            values[step].append(value)
    return {step: fmean(values[step]) for step in sorted(values)}
