"""The report in a terminal. Everything is passed as `Text`, so that no name is read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dqn_runner.analysis.ranking import Ranking, Verdict
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.tables import LEGEND, overview, tabulate

_MOST_ROWS = 50


def print_report(report: Report, console: Console) -> None:
    for line in overview(report):
        console.print(Text(line), soft_wrap=True)
    for ranking in report.rankings:
        console.print(Text(f"\n{ranking.title}", "bold cyan"), soft_wrap=True)
        console.print(_table(ranking, console.width))
        if len(ranking.rows) > _MOST_ROWS:
            console.print(Text(f"The best {_MOST_ROWS} of {len(ranking.rows):,}; --json and --out have all.", "dim"))
    console.print(Text(f"\n{LEGEND}", "dim"), soft_wrap=True)
    print_notes(report, console)


def print_notes(report: Report, console: Console) -> None:
    for note in report.notes:
        console.print(Text.assemble(("Note: ", "yellow"), note), soft_wrap=True)


def _table(ranking: Ranking, width: int) -> Table:
    headings, cells = tabulate(ranking)
    cells = cells[:_MOST_ROWS]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    # Short of room, settings take a line for each override and headings a line for each word, before a figure wraps.
    natural = [max(map(len, column)) for column in zip(headings, *cells, strict=True)]
    tight = sum(natural) + 2 * len(natural) > width
    for place, heading in enumerate(headings):
        table.add_column(heading.replace(" ", "\n", 1) if tight else heading, overflow="fold")
        table.columns[place].justify = "left" if heading in ("Setting", "Verdict") else "right"
    for row, (name, *figures) in zip(ranking.rows, cells, strict=False):
        label = "\n".join(row.setting.overrides) if tight and row.setting.overrides else name
        table.add_row(Text(label), *map(Text, figures), style="bold" if row.verdict is Verdict.BEST else None)
    return table
