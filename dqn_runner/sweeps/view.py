"""What a sweep shows: one live table on a terminal, plain lines elsewhere, and a closing table."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from dqn_runner.system.streams import console

_PLAIN_SECONDS = 30
_STYLES = {"finished": "green", "failed": "red", "interrupted": "yellow", "pruned": "dim"}


@dataclass(frozen=True)
class Row:
    job: str
    setting: str
    status: str
    summary: dict[str, Any]
    error: str | None
    log: Path


class View:
    """Everything is printed as `Text`, so that overrides such as buffer=[her] are not read as markup."""

    def __init__(self) -> None:
        self._console = console(sys.stdout)
        self._errors = console(sys.stderr)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._last_line = time.monotonic()

    def say(self, message: str) -> None:
        self._console.print(Text(message), soft_wrap=True)

    def progress(self, running: Sequence[Row], statuses: Sequence[str], total: int) -> None:
        heading = _tally(statuses, total)
        if self._console.is_terminal:
            table = Table.grid(padding=(0, 2))
            for row in running[: max(1, self._console.height - 3)]:
                bar = ProgressBar(row.summary.get("total_steps") or 1, row.summary.get("steps") or 0, width=16)
                table.add_row(Text(row.job), Text(row.setting), bar, Text(_pace(row.summary)))
            self._live.start()
            self._live.update(Group(Text(heading), table), refresh=True)
        elif time.monotonic() - self._last_line >= _PLAIN_SECONDS:
            self._last_line = time.monotonic()
            self.say("; ".join([heading, *(f"job {row.job}: {_pace(row.summary)}" for row in running[:8])]))

    def ended(self, row: Row, objective: str) -> None:
        if row.status == "failed":
            # While the live table is up, only its own console can print above it.
            (self._console if self._live.is_started else self._errors).print(_failure(row), soft_wrap=True)
        else:
            score = f", {objective} {_number(row.summary.get(objective))}" if row.status == "finished" else ""
            self.say(f"{_name(row)} {row.status}{score}")

    def close(self) -> None:
        self._live.stop()

    def results(self, rows: Sequence[Row], objective: str, total: int) -> None:
        steps, score = Column("steps", justify="right"), Column(objective, justify="right")
        table = Table(
            Column("job", overflow="fold"),
            Column("setting", overflow="fold"),
            "status",
            steps,
            score,
            box=box.SIMPLE_HEAD,
        )
        for row in rows:
            status = Text(row.status, _STYLES.get(row.status, ""))
            value = _number(row.summary.get(objective)) if row.status == "finished" else "-"
            table.add_row(Text(row.job), Text(row.setting), status, f"{row.summary.get('steps', 0):,}", value)
        self._console.print(table)
        for row in rows:
            if row.status == "failed":
                self._console.print(_failure(row), soft_wrap=True)
        self.say(_tally([row.status for row in rows], total))


def _name(row: Row) -> str:
    return f"Job {row.job} ({row.setting})" if row.setting else f"Job {row.job}"


def _failure(row: Row) -> Text:
    log = f" Log: {row.log}" if row.log.exists() and str(row.log.resolve()) not in str(row.error) else ""
    return Text(f"{_name(row)} failed: {row.error}{log}", "red")


def _tally(statuses: Sequence[str], total: int) -> str:
    counts = Counter(statuses)
    others = (
        f"{counts[status]} {status}" for status in ("pruned", "failed", "interrupted", "running") if counts[status]
    )
    return ", ".join([f"{counts['finished']} of {total} jobs finished", *others])


def _pace(summary: dict[str, Any]) -> str:
    if not summary.get("steps"):
        return "starting"
    speed = summary.get("steps_per_second") or 0
    return f"{summary['steps']:,} steps, {speed:,.0f}/s, return {_number(summary.get('recent_return'))}"


def _number(value: object) -> str:
    return f"{value:,.5g}" if isinstance(value, int | float) else "-"
