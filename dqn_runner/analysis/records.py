"""The report for programs: JSON and CSV."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dqn_runner.analysis.curves import TaskCurves
from dqn_runner.analysis.overview import games_table
from dqn_runner.analysis.ranking import Ranking, Row
from dqn_runner.analysis.report import Report
from dqn_runner.errors import printable


def as_json(report: Report) -> str:
    return json.dumps(as_records(report), indent=2, allow_nan=False)


def as_csv(report: Report) -> str:
    records = as_records(report)
    return _csv([records[0], *(record.values() for record in records)])


def games_csv(report: Report) -> str:
    headings, *lines = games_table(report)
    return _csv([headings, *([name, *map(_plain_number, cells)] for name, *cells in lines)])


def _plain_number(cell: str) -> float | str:
    return cell if "[" in cell or not cell else float(cell.replace(",", ""))


def curves_csv(report: Report, curves: Sequence[TaskCurves]) -> str:
    """A row for each point of each setting's mean curve."""
    rows: list[Iterable[Any]] = [
        ("env", "setting", "metric", "step", "train_seconds", "mean", "standard_error", "runs", "iqm")
    ]
    order = report.order
    for task in curves:
        for setting in (setting for setting in order if setting in task.logs):
            curve = task.by_steps(setting)
            points = np.stack(
                [curve.steps, task.by_seconds(setting).steps, curve.mean, curve.error, curve.runs, curve.iqm], 1
            )
            names = task.title, setting.name, printable(task.name)
            rows += [(*names, *map(_number, point)) for point in points.tolist()]
    return _csv(rows)


def _number(value: float) -> float | None:
    return None if math.isnan(value) else int(value) if value.is_integer() and abs(value) < 1e15 else value


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def as_records(report: Report) -> list[dict[str, Any]]:
    return [_record(report, ranking, row) for ranking in report.rankings for row in ranking.rows]


def _record(report: Report, ranking: Ranking, row: Row) -> dict[str, Any]:
    pooled = ranking.normalization is not None
    return {
        "env": None if pooled else ranking.title,
        "overrides": list(row.setting.overrides),
        "metric": printable(report.metric.name),
        "normalization": ranking.normalization,
        "envs": len(row.samples),
        "seeds": row.seeds,
        "failed": row.failed,
        "unfinished": row.unfinished,
        "mean": row.mean,
        "std": row.std,
        "iqm": row.iqm,
        "ci_low": row.ci_low,
        "ci_high": row.ci_high,
        "human_normalized": row.iqm if ranking.normalization == "human" else row.human_normalized,
        "p_best_beats": row.p_best_beats,
        "p_value": row.p_value,
        "verdict": row.verdict,
        "latest": row.latest,
        "scores": None if pooled else row.samples[0].by_seed,
        "label": row.setting.label,
        "published": not row.setting.runs,
        **{
            f"{name}{suffix}": row.aggregates[name][place] if name in row.aggregates else None
            for name in ("median", "mean", "optimality_gap")
            for place, suffix in enumerate(("", "_ci_low", "_ci_high"))
            if (name, suffix) != ("mean", "")
        },
    }


def _cell(value: Any) -> Any:
    """A value for a spreadsheet, which must not take any text for a formula."""
    if isinstance(value, dict):
        value = [f"{seed}:{score}" for seed, score in value.items()]
    if isinstance(value, list):
        value = " ".join(value)
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
