"""The report in a terminal. Everything is passed as `Text`, so that no name is read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dqn_runner.analysis.overview import games_table
from dqn_runner.analysis.ranking import Ranking, Verdict
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.tables import LEGEND, overview, tabulate

_MOST_ROWS, _MOST_COLUMNS = 50, 8
_RUN_STATE = ("Failed", "Unfinished", "So far")


def print_report(report: Report, console: Console) -> None:
    for line in overview(report):
        console.print(Text(line), soft_wrap=True)
    for ranking in report.rankings:
        console.print(Text(f"\n{ranking.title}", "bold cyan"), soft_wrap=True)
        console.print(_table(ranking, console.width))
        if len(ranking.rows) > _MOST_ROWS:
            console.print(Text(f"The best {_MOST_ROWS} of {len(ranking.rows):,}; --json and --out have all.", "dim"))
    if len(report.tasks) > 1:
        headings, *lines = (cells[: _MOST_COLUMNS + 1] for cells in games_table(report))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for place, heading in enumerate(headings):
            table.add_column(Text(heading), justify="right" if place else "left", overflow="fold")
        for cells in lines:
            table.add_row(*map(Text, cells))
        console.print(Text("\nAll envs", "bold cyan"), table)
    console.print(Text(f"\n{LEGEND}", "dim"), soft_wrap=True)
    print_notes(report, console)


def print_notes(report: Report, console: Console) -> None:
    for note in report.notes:
        console.print(Text.assemble(("Note: ", "yellow"), note), soft_wrap=True)


def _table(ranking: Ranking, width: int) -> Table:
    rows = tabulate(ranking)[:_MOST_ROWS]
    columns = [[heading, *(cells[heading] for cells in rows)] for heading in rows[0]]
    narrow = sum(max(map(len, column)) + 2 for column in columns) > width
    if narrow:
        rows = [
            _stacked(cells, () if row.setting.label else row.setting.overrides)
            for cells, row in zip(rows, ranking.rows, strict=False)
        ]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in rows[0]:
        table.add_column(
            _two_lines(heading) if narrow else heading,
            justify="left" if heading in ("Setting", "Verdict") else "right",
            no_wrap=heading != "Setting",
            overflow="fold",
        )
    for cells, row in zip(rows, ranking.rows, strict=False):
        table.add_row(*map(Text, cells.values()), style="bold" if row.verdict is Verdict.BEST else None)
    return table


def _stacked(cells: dict[str, str], overrides: tuple[str, ...]) -> dict[str, str]:
    """A row for a narrow terminal: a line for each override, with the state of the runs below, and figures in two."""
    state = [f"  {heading.lower()}: {cells[heading]}" for heading in _RUN_STATE if cells.get(heading)]
    stacked = {heading: _two_lines(text) for heading, text in cells.items() if heading not in _RUN_STATE}
    return stacked | {"Setting": "\n".join([*(overrides or [cells["Setting"]]), *state])}


def _two_lines(text: str) -> str:
    return text.replace(" ±", "\n±") if "±" in text else "\n".join(text.rsplit(" ", 1))
