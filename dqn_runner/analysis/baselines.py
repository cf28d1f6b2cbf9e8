"""`--baselines`: published scores, as settings that have no runs."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from dqn_runner.analysis.samples import Sample
from dqn_runner.analysis.settings import Setting
from dqn_runner.analysis.text import listed
from dqn_runner.errors import InputError, printable

_COLUMNS = ("method", "env", "score")


def read_baselines(path: Path, tasks: Collection[str], notes: list[str]) -> list[Sample]:
    """Only on the report's `tasks`. An env may go by its id, or by its bare name if only one task has that."""
    names = defaultdict(list)
    for task in tasks:
        names[_bare(task)].append(task)
    scores: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    unknown = set()
    for line, row in _rows(path):
        same = [row["env"]] if row["env"] in tasks else [] if "/" in row["env"] else names[_bare(row["env"])]
        if len(same) != 1:
            unknown.add(row["env"])
            continue
        own = scores[row["method"], same[0]]
        try:
            seed, score = int(row["seed"]) if row.get("seed") else len(own), float(row["score"])
        except ValueError:
            score = math.nan
        if not (math.isfinite(score) and row["method"]) or seed in own:
            raise InputError(
                printable(f"{path}, line {line}: give a method, a score such as 1234.5, and each whole seed only once.")
            )
        own[seed] = score
    if unknown:
        notes.append(f"{path} has scores on envs that are no one task of these runs: {listed(sorted(unknown))}.")
    settings = {method: Setting((), (), printable(method)) for method, _ in scores}
    return [Sample(settings[method], task, (), own) for (method, task), own in scores.items()]


def _rows(path: Path) -> list[tuple[int, dict[str, str]]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = [(line, cells) for line, cells in enumerate(csv.reader(file), 1) if "".join(cells).strip()]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(printable(f"--baselines {path} cannot be read ({error}). Give a CSV file in UTF-8.")) from None
    header = [cell.strip().lower() for _, cells in rows[:1] for cell in cells]
    if not set(_COLUMNS) <= set(header):
        raise InputError(printable(f"The first line of {path} must name its columns, with commas: method,env,score"))
    for line, cells in rows:
        if "".join(cells[len(header) :]).strip():
            raise InputError(printable(f"{path}, line {line} has too many cells. Write a score with no comma in it."))
    blank = dict.fromkeys(_COLUMNS, "")
    return [(line, blank | dict(zip(header, map(str.strip, cells), strict=False))) for line, cells in rows[1:]]


def _bare(name: str) -> str:
    """`ALE/MsPacman-v5` and `Ms. Pac-Man` are both `mspacman`."""
    return re.sub(r"^.*[/:]|(noframeskip)?-v\d+$|[^a-z0-9]", "", name.lower())
