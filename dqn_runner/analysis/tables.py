"""The report's tables as plain text cells, for the terminal and the page alike."""

import math

from dqn_runner.analysis.ranking import Ranking, Row
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.text import counted

LEGEND = "IQM: interquartile mean. P(best wins): the chance that a run of the best setting beats a run of this one."


def overview(report: Report) -> list[str]:
    rows = [row for task in report.tasks for row in task.rows]
    runs = counted(sum(len(row.samples[0].runs) for row in rows), "run")
    settings = counted(len({row.setting for row in rows if row.setting.runs}), "setting")
    lines = [f"{runs}, {settings}, {counted(len(report.tasks), 'env')}. Score: {report.metric.description}."]
    return [*lines, f"All runs: {' '.join(report.shared)}"] if report.shared else lines


def tabulate(ranking: Ranking) -> list[dict[str, str]]:
    """Each row's cells by heading, without the columns that are empty throughout."""
    values = [abs(value) for row in ranking.rows for value in (row.mean, row.latest) if value]
    rows = [_cells(row, number_format(max(values, default=1.0))) for row in ranking.rows]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    return [{heading: row[heading] for heading in headings} for row in rows]


def number_format(largest: float) -> str:
    """One format for a whole table, with three or four digits in its largest value."""
    if not 1e-4 <= largest < 1e9:
        return "z.2e"
    return f"z,.{max(0, min(3 - math.floor(math.log10(largest)), 3 if largest >= 0.1 else 7))}f"


def _cells(row: Row, style: str) -> dict[str, str]:
    def show(value: float | None, style: str = style) -> str:
        return "" if value is None else format(value, style)

    return {
        "Setting": row.setting.name,
        "Seeds": str(row.seeds),
        "Failed": str(row.failed or ""),
        "Unfinished": str(row.unfinished or ""),
        "So far": show(row.latest),
        "Mean ± SD": show(row.mean) + ("" if row.std is None else f" ± {show(row.std)}"),
        "IQM": show(row.iqm),
        "95% interval": "" if row.ci_low is None else f"[{show(row.ci_low)}, {show(row.ci_high)}]",
        "Human": show(row.human_normalized, "z.2f"),
        "P(best wins)": show(row.p_best_beats, ".2f"),
        "Verdict": row.verdict or "",
    }
