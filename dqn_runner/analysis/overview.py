"""The table that papers have: a row for each env, a column for each method, and the aggregates below."""

from dqn_runner.analysis.ranking import Aggregate, Row
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.tables import number_format

AGGREGATES = {"median": "Median", "iqm": "IQM", "mean": "Mean", "optimality_gap": "Optimality gap"}


def games_table(report: Report) -> list[list[str]]:
    """As text, under a row of headings. An env's cell is its mean over seeds."""
    settings = report.order
    lines = [["Env", *(setting.name for setting in settings)]]
    for task in report.tasks:
        means = {row.setting: row.mean for row in task.rows if row.mean is not None}
        style = number_format(max(map(abs, means.values()), default=1.0) or 1.0)
        lines.append([task.title, *(format(means[each], style) if each in means else "" for each in settings)])
    for pool in report.pools:
        rows = {row.setting: row for row in pool.rows}
        for name, title in AGGREGATES.items():
            lines.append([f"{title} ({pool.normalization})", *(_cell(rows.get(each), name) for each in settings)])
    return lines


def _cell(row: Row | None, name: str) -> str:
    found: Aggregate | None = row.aggregates.get(name) if row else None
    if found is None:
        return ""
    return f"{found.value:z.3f}" + ("" if found.low is None else f" [{found.low:z.3f}, {found.high:z.3f}]")
