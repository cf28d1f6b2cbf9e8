"""PDF figures that go into a paper unscaled."""

import io
import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from dqn_runner.analysis.curves import TaskCurves
from dqn_runner.analysis.drawing import COLOURS, axis_name, draw_curve, draw_profile, draw_scores, styled, wrap
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.settings import Setting

COLUMN, PAGE = 3.25, 6.75  # inches, in a two-column paper
_MOST_IN_A_COLUMN = 8  # envs
_CHARACTER, _LINE = 0.058, 0.135
_STYLE = {"font.size": 7, "axes.titlesize": 7.5, "lines.linewidth": 1.1, "axes.linewidth": 0.6, "axes.titlepad": 3}
_MARKERS = "os^DvP<X>*"  # for print in grey
_Lines = dict[Setting, dict[str, Any]]


def paper_figures(report: Report, tasks: Sequence[TaskCurves]) -> dict[str, bytes]:
    lines = {
        setting: {"color": colour, "marker": marker, "markersize": 2.8, "markevery": (0.03 * place, 0.3)}
        for place, (setting, colour, marker) in enumerate(zip(report.order, COLOURS, _MARKERS, strict=False))
    }
    with styled(_STYLE):
        figures = {
            "curves.pdf": _curves(tasks, lines, by_time=False),
            "curves_time.pdf": _curves(tasks, lines, by_time=True),
            "scores.pdf": _scores(report, lines),
        }
        if report.pools:
            figures["profiles.pdf"] = _profiles(report, lines)
        return {name: _as_pdf(figure) for name, figure in figures.items()}


def _curves(tasks: Sequence[TaskCurves], lines: _Lines, by_time: bool) -> Figure:
    count = len(tasks)
    width, columns = (COLUMN, min(count, 2)) if count <= _MOST_IN_A_COLUMN else (PAGE, min(6, math.isqrt(count) + 1))
    figure, panels = _panels(count, columns, width, 1.55 if count == 1 else 0.95 if count <= 30 else 0.5, lines)
    alike = len({task.name for task in tasks}) == 1
    for place, (axes, task) in enumerate(zip(panels, tasks, strict=True)):
        for setting in (setting for setting in reversed(lines) if setting in task.logs):
            curve, line = task.by_seconds(setting) if by_time else task.by_steps(setting), dict(lines[setting])
            draw_curve(axes, curve, line.pop("color"), **line)
        axes.set_title(wrap(task.title, width / columns - 0.2, lines=1))
        if place % columns == 0 or not alike:
            axes.set_ylabel(axis_name(task.name) if count <= 30 or not alike else "")
        if place + columns >= count:
            axes.set_xlabel("Training time (s)" if by_time else task.clock)
        axes.set_xlim(left=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5 if count == 1 else 3, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(
                lambda value, _: EngFormatter(sep="")(value) if abs(value) >= 1000 else f"{value:g}".replace("-", "−")
            )
        axes.grid(axis="y")
    return figure


def _scores(report: Report, lines: _Lines) -> Figure:
    rankings = [report.ordered(ranking) for ranking in report.pools or report.tasks]
    names = {setting: wrap(setting.name, 1.7) for setting in lines}
    left = 0.15 + _CHARACTER * max(len(line) for name in names.values() for line in name.split("\n"))
    height = max(len(lines), 2) * (0.1 + _LINE * max(name.count("\n") + 1 for name in names.values()))
    figure, panels = _panels(len(rankings), 1, COLUMN, height, {}, left)
    for axes, ranking in zip(panels, rankings, strict=True):
        draw_scores(axes, ranking, {setting: line["color"] for setting, line in lines.items()}, names)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
        axes.set_title(wrap(ranking.title, COLUMN, lines=1), loc="right")
    name = "Normalised score" if report.pools else axis_name(report.metric.name)
    panels[-1].set_xlabel(f"{name} (IQM, 95% interval)", loc="right")
    return figure


def _profiles(report: Report, lines: _Lines) -> Figure:
    figure, panels = _panels(len(report.pools), 1, COLUMN, 1.55, lines)
    for axes, pool in zip(panels, report.pools, strict=True):
        draw_profile(axes, pool, lines)
        axes.set_title(pool.title)
        axes.set_xlabel(axes.get_xlabel() * (axes is panels[-1]))
    return figure


def _panels(
    count: int, columns: int, width: float, height: float, legend: _Lines, left: float = 0.52
) -> tuple[Figure, list[Axes]]:
    """`count` panels of `height` each, above a legend."""
    names = [wrap(setting.name, width) for setting in legend]
    widest = max((len(line) for name in names for line in name.split("\n")), default=0)
    across = max(1, min(len(names), int(width / (widest * _CHARACTER + 0.42))))
    down = math.ceil(len(names) / across)
    across = math.ceil(len(names) / max(down, 1))
    footer = down * _LINE * max((name.count("\n") + 1 for name in names), default=0)
    rows, gap, between = math.ceil(count / columns), 0.4, 0.4
    total = rows * (height + gap) + footer + 0.2 + 0.06 * bool(legend)
    each = (width - left - 0.1 - between * (columns - 1)) / columns
    figure, panels = Figure(figsize=(width, total)), []
    for row, column in (divmod(place, columns) for place in range(count)):
        x, y = left + column * (each + between), total - 0.2 - height - row * (height + gap)
        panels.append(figure.add_axes((x / width, y / total, each / width, height / total)))
    if legend:
        handles = [
            Line2D([], [], color=line["color"], marker=line["marker"], markersize=2.8) for line in legend.values()
        ]
        spacing: dict[str, Any] = {"labelspacing": 0.3, "columnspacing": 1.2, "handlelength": 1.6, "borderaxespad": 0}
        figure.legend(handles, names, loc="lower center", ncols=across, frameon=False, **spacing)
    return figure, panels


def _as_pdf(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()
