"""The figures of the report's page."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dqn_runner.analysis.curves import TaskCurves
from dqn_runner.analysis.drawing import CHARACTER, COLOURS, LINE, axis_name, draw_curve, draw_scores, styled, wrap
from dqn_runner.analysis.metrics import ESTIMATE, finite
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.runs import Run
from dqn_runner.analysis.settings import Setting


class Plot(NamedTuple):
    name: str
    caption: str
    png: bytes
    svg: bytes


def draw_plots(report: Report, tasks: Sequence[TaskCurves]) -> list[Plot]:
    leaders = report.order
    colours = dict(zip(leaders, COLOURS, strict=False))
    cut = f" The leading {len(colours)} of {len(leaders):,} settings are shown." if len(colours) < len(leaders) else ""
    curves = "Interquartile mean over seeds, with its 95% bootstrap interval; dotted where some runs have no data."
    scores = "Interquartile mean with its 95% bootstrap interval." + ("" if report.pools else " Each tick is one run.")
    judged = [
        (setting, run) for setting in colours for run in setting.runs if finite(run.summary.get(ESTIMATE)) is not None
    ]
    estimates = "Each run's estimate and its 95% interval, by how far it is from the logs. Dashed: the logging policy."
    with styled():
        return [
            *([_render("estimates", estimates + cut, _estimates_figure(judged, colours))] if judged else []),
            _render("curves", curves + cut, _curves_figure(tasks, colours)),
            _render("scores", scores + cut, _scores_figure(report, colours)),
        ]


def _render(name: str, caption: str, figure: Figure) -> Plot:
    png, svg = io.BytesIO(), io.BytesIO()
    dpi = min(300.0, math.sqrt(5e6 / np.prod(figure.get_size_inches())))
    figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return Plot(name, caption, png.getvalue(), svg.getvalue())


def _curves_figure(tasks: Sequence[TaskCurves], colours: dict[Setting, str]) -> Figure:
    count = len(tasks)
    columns = count if count <= 3 else math.ceil(math.sqrt(count))
    width, height = (6.5, 3.9) if count == 1 else (3.6, 2.8) if count <= 9 else (2.6, 2.0)
    names = [wrap(setting.name, columns * width - 1) for setting in colours]
    widest = max(len(line) for name in names for line in name.split("\n"))
    legend_columns = max(1, min(len(names), int(columns * width / (widest * CHARACTER + 0.7))))
    legend_lines = math.ceil(len(names) / legend_columns) * max(name.count("\n") + 1 for name in names)
    figure, panels = _grid(count, columns, (width, height), left=0.8, footer=legend_lines * (LINE + 0.02) + 0.15)
    previous = None
    for place, (axes, task) in enumerate(zip(panels, tasks, strict=True)):
        name, curves = task.name, {setting: task.by_steps(setting) for setting in task.logs if setting in colours}
        for setting, curve in reversed(curves.items()):  # the best is drawn last, on top
            draw_curve(axes, curve, colours[setting])
        if not curves:
            axes.text(0.5, 0.5, "Nothing to draw", ha="center", color="grey", transform=axes.transAxes)
        axes.set_title(wrap(task.title, width - 0.85, lines=2))
        if place % columns == 0 or name != previous:
            axes.set_ylabel(wrap(axis_name(name), height, lines=1))
        previous = name
        axes.yaxis.set_label_coords(-0.58 / (width - 1), 0.5)
        axes.set_xlabel(task.clock if place + columns >= count else "")
        axes.xaxis.set_label_coords(0.5, -0.27 / (height - 0.9))
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(6 if count <= 9 else 3, steps=[1, 2, 2.5, 5, 10]))
        axes.grid(axis="y")
    handles = [Line2D([], [], color=colour, linewidth=2.5) for colour in colours.values()]
    figure.legend(handles, names, loc="lower center", ncols=legend_columns, frameon=False, labelspacing=0.4)
    return figure


def _scores_figure(report: Report, colours: dict[Setting, str]) -> Figure:
    rankings = report.pools or report.tasks
    names = {setting: wrap(setting.name, 3.2) for setting in colours}
    left = max(len(line) for name in names.values() for line in name.split("\n")) * CHARACTER + 0.4
    rows = max(sum(row.setting in colours for row in ranking.rows) for ranking in rankings)
    height = 0.9 + max(rows, 2) * (0.14 + LINE * max(name.count("\n") + 1 for name in names.values()))
    figure, panels = _grid(len(rankings), math.ceil(math.sqrt(len(rankings) / 3)), (left + 4, height), left, 0.05)
    for axes, ranking in zip(panels, rankings, strict=True):
        draw_scores(axes, report.ordered(ranking), colours, names)
        axes.set_title(wrap(ranking.title, 3.4, lines=2))
        name = "Normalised score" if ranking.normalization else axis_name(report.metric.name)
        axes.set_xlabel(f"{name} (IQM, 95% interval)")
    return figure


def _estimates_figure(runs: Sequence[tuple[Setting, Run]], colours: dict[Setting, str]) -> Figure:
    tasks, shown = sorted({run.task for _, run in runs}), list(dict.fromkeys(setting for setting, _ in runs))
    figure, panels = _grid(len(tasks), math.ceil(math.sqrt(len(tasks))), (6.5, 3.9), 0.8, len(shown) * LINE + 0.3)
    for axes, task in zip(panels, tasks, strict=True):
        keys = "disagreement", ESTIMATE, "estimate_low", "estimate_high", "logged_return"
        own = [(setting, [finite(run.summary.get(key)) for key in keys]) for setting, run in runs if run.task == task]
        for setting, numbers in own:
            share, value, low, high, _ = np.array(numbers, float)
            axes.plot([100 * share] * 2, [low, high], color=colours[setting], linewidth=1)
            axes.plot(100 * share, value, "o", color=colours[setting])
        if logged := [numbers[-1] for _, numbers in own if numbers[-1] is not None]:
            axes.axhline(float(np.median(logged)), color="grey", linestyle="--", linewidth=1)
        axes.set(xlim=(0, 100), xlabel="Decisions that differ from the logs, %", ylabel=axis_name(ESTIMATE))
        axes.set_title(wrap(task, 5.5, lines=2))
    handles = [Line2D([], [], color=colours[setting], marker="o") for setting in shown]
    figure.legend(handles, [wrap(setting.name, 5.5, 1) for setting in shown], loc="lower center", frameon=False)
    return figure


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
