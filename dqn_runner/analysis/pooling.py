"""Choosing what can be pooled across tasks, and on which scale."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dqn_runner.analysis.metrics import Metric
from dqn_runner.analysis.ranking import Ranking, Scale, rank_pool
from dqn_runner.analysis.samples import Sample
from dqn_runner.analysis.settings import Setting
from dqn_runner.analysis.text import listed


def pool_tasks(samples: Sequence[Sample], human: dict[str, Scale], metric: Metric, notes: list[str]) -> list[Ranking]:
    """The Atari games on the human scale and, if there are other tasks, all tasks on the scale of their own runs."""
    pools = []
    if games := _comparable([sample for sample in samples if sample.task in human], "human-normalised", notes):
        pools.append(
            Ranking(f"{len(games[0])} Atari games, human-normalised", rank_pool(games, human, metric), "human")
        )
    if any(sample.task not in human for sample in samples) and (tasks := _comparable(samples, "min-max", notes)):
        scales = {column[0].task: _extremes(column) for column in zip(*tasks, strict=True)}
        pools.append(Ranking(f"{len(scales)} envs, min-max normalised", rank_pool(tasks, scales, metric), "min-max"))
        notes.append("Min-max: on each env, 0 is the lowest score among the pooled runs and 1 the highest.")
    return pools


def _comparable(samples: Sequence[Sample], pool: str, notes: list[str]) -> list[list[Sample]]:
    """A full grid of settings by tasks: no setting may gain by missing a hard task."""
    scored: dict[Setting, dict[str, Sample]] = defaultdict(dict)
    for sample in samples:
        if sample.by_seed:
            scored[sample.setting][sample.task] = sample
    spans = [set(tasks) for setting, tasks in scored.items() if len(tasks) > 1 and setting.runs]  # none is published
    if not spans:
        return []
    common = set.intersection(*spans)
    tasks = common if len(common) > 1 else max(spans, key=len)
    grid = {setting: [own[task] for task in sorted(tasks)] for setting, own in scored.items() if tasks <= own.keys()}
    left_out = sorted({sample.task for sample in samples} - tasks)
    left_out += sorted({sample.setting.name for sample in samples if sample.setting not in grid})
    if left_out:
        notes.append(f"The {pool} pool needs a score for each setting on each env, so it omits: {listed(left_out)}.")
    return list(grid.values())


def _extremes(samples: Sequence[Sample]) -> Scale:
    scores = np.concatenate([sample.scores for sample in samples])
    low, high = float(scores.min()), float(scores.max())
    margin = max(abs(low), 1.0) if low == high else 0.0  # where all runs tie, all get one half
    return low - margin, high + margin
