"""The report's figures. Sizes are in inches and set by hand: a layout engine takes seconds over 57 panels."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dqn_runner.analysis.curves import Curve, task_curves
from dqn_runner.analysis.metrics import EVALUATION, TRAINING
from dqn_runner.analysis.ranking import Ranking
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.settings import Setting
from dqn_runner.analysis.text import printable

# Petroff's ten colours, which stay apart under colour blindness.
_COLOURS = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#94a4a2",
    "#832db6",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
_AXIS_NAMES = {EVALUATION: "Evaluation return", TRAINING: "Training return"}
_CHARACTER, _LINE = 0.07, 0.17
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dqn-report",
}


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    svg: bytes


def draw_plots(report: Report) -> list[Plot]:
    leaders = _leaders(report)
    colours = dict(zip(leaders, _COLOURS, strict=False))
    cut = f" The leading {len(colours)} of {len(leaders):,} settings are shown." if len(colours) < len(leaders) else ""
    curves = "Mean over seeds, with a band of one standard error; dotted where some runs have no data."
    scores = "Interquartile mean with its 95% bootstrap interval." + ("" if report.pools else " Each tick is one run.")
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return [
            _render("curves", curves + cut, _curves_figure(report, colours)),
            _render("scores", scores + cut, _scores_figure(report, colours)),
        ]


def _leaders(report: Report) -> list[Setting]:
    """All settings, by their pooled place if they have one, else by their places on the tasks."""
    places = defaultdict(list)
    for task in report.tasks:
        for place, row in enumerate(task.rows):
            places[row.setting].append(place)
    pooled = [row.setting for pool in report.pools[-1:] for row in pool.rows]
    return list(dict.fromkeys([*pooled, *sorted(places, key=lambda setting: sorted(places[setting]))]))


def _render(name: str, caption: str, figure: Figure) -> Plot:
    png, svg = io.BytesIO(), io.BytesIO()
    dpi = min(300.0, math.sqrt(5e6 / np.prod(figure.get_size_inches())))
    figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(name, caption, png.getvalue(), svg.getvalue())


def _curves_figure(report: Report, colours: dict[Setting, str]) -> Figure:
    count = len(report.tasks)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    width, height = (6.5, 3.9) if count == 1 else (3.6, 2.8) if count <= 9 else (2.6, 2.0)
    names = [_wrap(setting.name, columns * width - 1) for setting in colours]
    widest = max(len(line) for name in names for line in name.split("\n"))
    legend_columns = max(1, min(len(names), int(columns * width / (widest * _CHARACTER + 0.7))))
    legend_lines = math.ceil(len(names) / legend_columns) * max(name.count("\n") + 1 for name in names)
    figure, panels = _grid(count, columns, (width, height), left=0.8, footer=legend_lines * (_LINE + 0.02) + 0.15)
    previous = None
    for place, (axes, task) in enumerate(zip(panels, report.tasks, strict=True)):
        name, curves = task_curves([row.samples[0] for row in task.rows if row.setting in colours], report.metric)
        for setting, curve in reversed(curves.items()):  # the best is drawn last, on top
            _draw_curve(axes, curve, colours[setting])
        if not curves:
            axes.text(0.5, 0.5, "Nothing to draw", ha="center", color="grey", transform=axes.transAxes)
        axes.set_title(_wrap(task.title, width - 0.85, lines=2))
        if place % columns == 0 or name != previous:
            axes.set_ylabel(_wrap(_axis_name(name), height, lines=1))
        previous = name
        axes.yaxis.set_label_coords(-0.58 / (width - 1), 0.5)
        axes.set_xlabel("Environment steps" if place + columns >= count else "")
        axes.xaxis.set_label_coords(0.5, -0.27 / (height - 0.9))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6 if count <= 9 else 3, steps=[1, 2, 2.5, 5, 10]))
        axes.grid(axis="y")
    handles = [Line2D([], [], color=colour, linewidth=2.5) for colour in colours.values()]
    figure.legend(handles, names, loc="lower center", ncols=legend_columns, frameon=False, labelspacing=0.4)
    return figure


def _draw_curve(axes: Axes, curve: Curve, colour: str) -> None:
    steps, mean, error, complete = curve
    axes.fill_between(steps, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)
    if not complete.all():
        axes.plot(steps, mean, color=colour, linestyle=":")
    axes.plot(steps, np.where(complete, mean, np.nan), color=colour, marker="o" if complete.sum() == 1 else "")


def _scores_figure(report: Report, colours: dict[Setting, str]) -> Figure:
    rankings = report.pools or report.tasks
    names = {setting: _wrap(setting.name, 3.2) for setting in colours}
    left = max(len(line) for name in names.values() for line in name.split("\n")) * _CHARACTER + 0.4
    rows = max(sum(row.setting in colours for row in ranking.rows) for ranking in rankings)
    height = 0.9 + max(rows, 2) * (0.14 + _LINE * max(name.count("\n") + 1 for name in names.values()))
    figure, panels = _grid(len(rankings), math.ceil(math.sqrt(len(rankings) / 3)), (left + 4, height), left, 0.05)
    for axes, ranking in zip(panels, rankings, strict=True):
        _draw_scores(axes, ranking, colours, names)
        name = "Normalised score" if ranking.normalization else _axis_name(report.metric.name)
        axes.set_xlabel(f"{name} (IQM, 95% interval)")
    return figure


def _draw_scores(axes: Axes, ranking: Ranking, colours: dict[Setting, str], names: dict[Setting, str]) -> None:
    rows = [row for row in ranking.rows if row.setting in colours]
    for place, row in enumerate(rows):
        if row.ci_low is not None and row.ci_high is not None:
            axes.barh(place, row.ci_high - row.ci_low, 0.5, row.ci_low, color=colours[row.setting], alpha=0.8)
        if row.iqm is not None:
            axes.plot([row.iqm] * 2, [place - 0.25, place + 0.25], color="black", solid_capstyle="butt")
        if not ranking.normalization:  # pooled runs spread over far more than the interval, and would hide it
            axes.plot(row.scores[0], np.full(row.seeds, place + 0.37), "|", color="#555555", markersize=4)
    axes.use_sticky_edges = False
    axes.set_yticks(range(len(rows)), [names[row.setting] for row in rows])
    axes.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    axes.grid(axis="x")
    axes.set_title(_wrap(ranking.title, 3.4, lines=2))


def _grid(count: int, columns: int, cell: tuple[float, float], left: float, footer: float) -> tuple[Figure, list[Axes]]:
    """`count` panels in cells of one size, each with room on its `left` for labels, above a footer."""
    width, height = cell
    total_width, total_height = columns * width, math.ceil(count / columns) * height + footer
    figure = Figure(figsize=(total_width, total_height))
    panels = []
    for place in range(count):
        row, column = divmod(place, columns)
        x, y = column * width + left, total_height - (row + 1) * height + 0.45
        size = (width - left - 0.2) / total_width, (height - 0.9) / total_height
        panels.append(figure.add_axes((x / total_width, y / total_height, *size)))
    return figure, panels


def _axis_name(metric: str) -> str:
    return _AXIS_NAMES.get(metric, printable(metric))


def _wrap(text: str, inches: float, lines: int = 4) -> str:
    return textwrap.fill(text, int(inches / _CHARACTER), max_lines=lines, placeholder=" …", break_on_hyphens=False)
