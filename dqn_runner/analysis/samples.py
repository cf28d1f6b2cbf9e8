"""One setting's runs on one task: one run for each seed, with its score."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dqn_runner.analysis.metrics import EVALUATION, TRAINING, Metric, finite
from dqn_runner.analysis.runs import Run
from dqn_runner.analysis.settings import Setting
from dqn_runner.analysis.text import counted, listed


@dataclass(frozen=True, eq=False)
class Sample:
    setting: Setting
    task: str
    runs: tuple[Run, ...]
    by_seed: dict[int, float]
    """The scores of the runs that have one."""

    @property
    def scores(self) -> np.ndarray:
        return np.array(list(self.by_seed.values()))

    @property
    def failed(self) -> list[Run]:
        return [run for run in self.runs if run.failed]

    @property
    def unfinished(self) -> list[Run]:
        return [run for run in self.runs if not run.failed and not run.finished]


def take_samples(settings: Sequence[Setting], metric: Metric, notes: list[str]) -> list[Sample]:
    """A sample for each setting on each task it ran on. Runs that give no score are accounted for in `notes`."""
    samples, repeats = [], []
    for setting in settings:
        scores = {run: metric.score(run) for run in setting.runs}
        tasks: dict[str, dict[int, Run]] = defaultdict(dict)
        for run in sorted(setting.runs, key=lambda run: _preference(run, scores[run]), reverse=True):
            if tasks[run.task].setdefault(run.seed, run) is not run:
                repeats.append(run.folder)
        for task, seeds in tasks.items():
            runs = tuple(seeds[seed] for seed in sorted(seeds))
            by_seed = {run.seed: score for run in runs if (score := scores[run]) is not None}
            samples.append(Sample(setting, task, runs, by_seed))
    if repeats:
        notes.append(f"Left out {counted(len(repeats), 'run')} repeating a setting's seed: {listed(sorted(repeats))}.")
    notes.extend(_explain_missing_scores(samples, metric))
    return samples


def _preference(run: Run, score: float | None) -> tuple[bool, float, str]:
    """Among runs of one seed: one with a score, then the furthest, then the last by name. Never the luckiest."""
    return score is not None, finite(run.summary.get("steps")) or 0, str(run.folder.absolute())


def _explain_missing_scores(samples: list[Sample], metric: Metric) -> list[str]:
    notes = []
    if failed := [run for sample in samples for run in sample.failed]:
        causes = (f"{run.folder} ({_cause(run)})" for run in failed)
        notes.append(f"{counted(len(failed), 'run')} failed, which can flatter the scores left: {listed(causes)}.")
    waiting = [run for sample in samples for run in sample.unfinished]
    if pruned := [run.folder for run in waiting if run.summary["status"] == "pruned"]:
        notes.append(f"A search pruned {counted(len(pruned), 'run')}, shown as unfinished: {listed(pruned)}.")
    if unfinished := [run.folder for run in waiting if run.summary["status"] != "pruned"]:
        notes.append(f"No score yet for {counted(len(unfinished), 'unfinished run')}: {listed(unfinished)}.")
    if blank := [run.folder for s in samples for run in s.runs if run.finished and run.seed not in s.by_seed]:
        advice = f" Without evaluations, use --metric {TRAINING}." if metric.name == EVALUATION else ""
        advice += " They never reached it, and a setting ranks first by its share of such runs." * (
            metric.goal is not None
        )
        notes.append(f"No finite {metric.name} in {counted(len(blank), 'finished run')}: {listed(blank)}.{advice}")
    return notes


def _cause(run: Run) -> str:
    return str(run.summary.get("error") or "see run.log").partition("\n")[0][:120].rstrip(".")
