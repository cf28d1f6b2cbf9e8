"""From run folders to ranked settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dqn_runner.analysis import atari
from dqn_runner.analysis.baselines import read_baselines
from dqn_runner.analysis.labels import with_labels
from dqn_runner.analysis.metrics import EVALUATION, TRAINING, Metric, find_metric
from dqn_runner.analysis.pooling import pool_tasks
from dqn_runner.analysis.ranking import Ranking, Verdict, rank_task
from dqn_runner.analysis.runs import Run, load_runs
from dqn_runner.analysis.samples import Sample, take_samples
from dqn_runner.analysis.settings import Setting, group_settings
from dqn_runner.analysis.text import listed
from dqn_runner.errors import printable

_FEW_SEEDS = 5


@dataclass(frozen=True)
class Report:
    metric: Metric
    shared: tuple[str, ...]
    """The typed overrides that hold for every run."""
    tasks: list[Ranking]
    pools: list[Ranking]
    notes: list[str]
    labelled: list[Setting]
    """Those that the user named, in the user's order."""

    @property
    def order(self) -> list[Setting]:
        """All settings: the labelled ones, then by their pooled place if they have one, else by those on the tasks."""
        places = defaultdict(list)
        for task in self.tasks:
            for place, row in enumerate(task.rows):
                places[row.setting].append(place)
        pooled = [row.setting for pool in self.pools[-1:] for row in pool.rows]
        return list(dict.fromkeys([*self.labelled, *pooled, *sorted(places, key=lambda each: sorted(places[each]))]))

    def ordered(self, ranking: Ranking) -> Ranking:
        """With the labelled settings first, in their order."""
        places = {setting: place for place, setting in enumerate(self.labelled)}
        return replace(ranking, rows=sorted(ranking.rows, key=lambda row: places.get(row.setting, len(places))))

    @property
    def rankings(self) -> list[Ranking]:
        return self.tasks + self.pools


def build_report(
    paths: Sequence[Path],
    metric_name: str | None = None,
    *,
    minimize: bool = False,
    labels: Sequence[str] = (),
    baselines: Path | None = None,
) -> Report:
    notes: list[str] = []
    runs = load_runs(paths, notes)
    metric = find_metric(metric_name, runs, minimize=minimize)
    settings, shared = group_settings(runs, timing=metric.is_timing)
    settings = with_labels(settings, labels)
    samples = take_samples(settings, metric, notes)
    if baselines:
        samples += read_baselines(baselines, {sample.task for sample in samples}, notes)
    human = _human_scales(runs, metric, notes)

    by_task: dict[str, list[Sample]] = defaultdict(list)
    for sample in samples:
        by_task[sample.task].append(sample)
    tasks = [rank_task(by_task[task], metric, human.get(task)) for task in sorted(by_task)]
    pools = pool_tasks(samples, human, metric, notes)

    notes.extend(_warn_of_few_seeds(tasks))
    if human:
        notes.append(atari.CREDIT)
    return Report(metric, shared, tasks, pools, [printable(note) for note in notes], settings[: len(labels)])


def _human_scales(runs: Sequence[Run], metric: Metric, notes: list[str]) -> dict[str, tuple[float, float]]:
    scales = {
        run.task: pair for run in runs if metric.is_return and (pair := atari.random_and_human(run.config["env"]))
    }
    if short := sorted({run.task for run in runs if run.task in scales and _plays_short(run, metric)}):
        notes.append(
            f"No human-normalised score for {listed(short)}: games were cut off sooner than the {atari.GAME_STEPS:,} "
            "steps that the published scores allow. Raise eval.max_steps, and leave env.max_episode_steps out."
        )
    return {task: pair for task, pair in scales.items() if task not in short}


def _plays_short(run: Run, metric: Metric) -> bool:
    evaluation = {} if metric.name == TRAINING else run.config.get("eval") or {}
    env = run.config["env"] | (evaluation.get("env") or {})
    frames = (env.get("kwargs") or {}).get("max_num_frames_per_episode")
    capped = run.summary.get("eval_capped") or metric.name != EVALUATION  # the best evaluation's count is not kept
    limits = env.get("max_episode_steps"), frames and frames / 4, capped and evaluation.get("max_steps")
    return any(limit and limit < atari.GAME_STEPS for limit in limits)


def _warn_of_few_seeds(tasks: list[Ranking]) -> list[str]:
    rows = [row for task in tasks for row in task.rows if row.setting.runs]
    notes = []
    if any(row.verdict is Verdict.TOO_FEW for row in rows):
        notes.append("Too few seeds to tell some settings apart: on one env that takes 4 of each or more.")
    if any(row.seeds == 1 for row in rows):
        notes.append("One seed is too few for a deviation or an interval. Add seeds: dqn-run -m 'seed=range(5)' ...")
    if any(1 < row.seeds < _FEW_SEEDS for row in rows):
        notes.append(f"With fewer than {_FEW_SEEDS} seeds, a bootstrap interval understates the uncertainty.")
    return notes
