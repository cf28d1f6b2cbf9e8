"""The figures behind docs/results.md, one line for each run, so that one table can be run again without the others."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

FILE = Path(__file__).with_name("results.jsonl")
LOCK = FILE.parents[1] / "outputs" / "results.lock"


@dataclass(frozen=True)
class Record:
    row: str
    seed: int
    hardware: str
    steps: int
    seconds: float
    measured: dict[str, float]
    curve: list[tuple[int, float]]
    wall: float | None = None  # seconds with set-up and evaluations, if the run was made in one go


def read_records() -> list[Record]:
    return [Record(**json.loads(line)) for line in FILE.read_text().splitlines()] if FILE.exists() else []


def keep(record: Record) -> None:
    """Add a run's record, in place of an earlier one of the same row and seed."""
    with FileLock(LOCK):  # several tables may be run at once
        records = {(each.row, each.seed): each for each in [*read_records(), record]}
        FILE.write_text("".join(json.dumps(asdict(records[key])) + "\n" for key in sorted(records)))
