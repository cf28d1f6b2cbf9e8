"""`dqn-report`, for Python."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dqn_runner.analysis.overview import games_table
from dqn_runner.analysis.records import as_records
from dqn_runner.analysis.report import build_report


def report(
    *paths: str | os.PathLike[str],
    metric: str | None = None,
    minimize: bool = False,
    labels: Sequence[str] = (),
    baselines: str | os.PathLike[str] | None = None,
) -> dict[str, list[Any]]:
    """`rows` is what `dqn-report --json` prints, `games` the table of envs by methods, as text."""
    published = Path(baselines).expanduser() if baselines else None
    folders = [Path(path).expanduser() for path in paths]
    found = build_report(folders, metric, minimize=minimize, labels=labels, baselines=published)
    return {"rows": as_records(found), "games": games_table(found), "notes": found.notes}
