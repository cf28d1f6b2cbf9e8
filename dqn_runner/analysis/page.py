"""The report as one HTML page that loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from dqn_runner.analysis.overview import games_table
from dqn_runner.analysis.plots import Plot
from dqn_runner.analysis.ranking import Ranking, Verdict
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.tables import LEGEND, overview, tabulate

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>dqn-report</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 70rem; margin: 2rem auto;
       padding: 0 1rem; }
h1 { font-size: 1.6rem; margin-bottom: .4rem; }
h2 { font-size: 1.1rem; margin: 2rem 0 .4rem; }
h2, p, li { overflow-wrap: anywhere; }
p { margin: .3rem 0; }
ul { background: #fff8e6; border-left: 3px solid #e0a800; padding: .6rem 1rem .6rem 2rem; }
section { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .35rem .6rem; text-align: right; white-space: nowrap; border-bottom: 1px solid #dde1e6; }
th { border-bottom-color: #1c2128; }
th:first-child, td:first-child { text-align: left; white-space: normal; }
td:first-child { font-family: ui-monospace, monospace; font-size: .9em; }
.best { background: #eaf3fc; font-weight: 600; }
figure { margin: 2rem 0; text-align: center; }
img { max-width: 100%; }
figcaption, footer { color: #57606a; font-size: .9em; }
footer { margin-top: 1.5rem; }
</style>
<h1>dqn-report</h1>"""


def as_html(report: Report, plots: Sequence[Plot]) -> str:
    headline, details = (report.pools, report.tasks) if report.pools else (report.tasks, [])
    parts = [
        _HEAD,
        _each("p", overview(report)),
        f"<ul>{_each('li', report.notes)}</ul>" if report.notes else "",
        *map(_section, headline),
        _games(games_table(report)) if len(report.tasks) > 1 else "",
        *map(_figure, plots),
        *map(_section, details),
        _each("footer", [LEGEND]),
        "</html>\n",
    ]
    return "\n".join(parts)


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _section(ranking: Ranking) -> str:
    rows = tabulate(ranking)
    starts = ('<tr class="best">' if row.verdict is Verdict.BEST else "<tr>" for row in ranking.rows)
    body = "\n".join(f"{start}{_each('td', cells.values())}</tr>" for start, cells in zip(starts, rows, strict=True))
    table = f"<table><thead><tr>{_each('th', rows[0])}</tr></thead><tbody>\n{body}\n</tbody></table>"
    return f"<section>{_each('h2', [ranking.title])}{table}</section>"


def _games(lines: list[list[str]]) -> str:
    body = "\n".join(f"<tr>{_each('td', line)}</tr>" for line in lines[1:])
    return f"<section><h2>All envs</h2><table><thead><tr>{_each('th', lines[0])}</tr></thead>{body}</table></section>"


def _figure(plot: Plot) -> str:
    image = f'<img alt="Plot of the {plot.name}" src="data:image/svg+xml;base64,{b64encode(plot.svg).decode()}">'
    return f"<figure>{image}{_each('figcaption', [plot.caption])}</figure>"
