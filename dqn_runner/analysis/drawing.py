"""What the page's figures and the paper's share. Sizes are in inches and set by hand: a layout engine takes seconds."""

import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dqn_runner.analysis import statistics
from dqn_runner.analysis.curves import Curve
from dqn_runner.analysis.metrics import ESTIMATE, EVALUATION, TRAINING
from dqn_runner.analysis.ranking import Ranking
from dqn_runner.analysis.settings import Setting
from dqn_runner.errors import printable

# Petroff's ten colours, which stay apart under colour blindness.
COLOURS = (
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
_AXIS_NAMES = {EVALUATION: "Evaluation return", TRAINING: "Training return", ESTIMATE: "Estimated return"}
CHARACTER, LINE = 0.07, 0.17
_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "text.parse_math": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "dqn-report",
}


@contextmanager
def styled(changes: dict[str, Any] | None = None) -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE, changes or {}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def draw_curve(axes: Axes, curve: Curve, colour: str, **line: Any) -> None:
    steps, middle, complete, (low, high) = (
        curve.steps,
        curve.iqm,
        curve.complete,
        statistics.curve_interval(curve.values),
    )
    axes.fill_between(steps, low, high, color=colour, alpha=0.2, linewidth=0)
    if not complete.all():
        axes.plot(steps, middle, color=colour, linestyle=":")
    if (complete & np.isfinite(steps)).sum() <= 1:  # no line to space markers along
        line |= {"marker": "o", "markevery": None}
    axes.plot(steps, np.where(complete, middle, np.nan), color=colour, **line)


def draw_profile(axes: Axes, pool: Ranking, lines: dict[Setting, dict[str, Any]]) -> None:
    scores = np.concatenate([task for row in pool.rows for task in row.scores])
    margin = 0.02 * (np.ptp(scores) or 1)
    thresholds = np.unique([scores.min() - margin, *scores, scores.max() + margin])
    for row in pool.rows[::-1]:
        if row.setting in lines:
            axes.step(thresholds, statistics.profile(row.scores, thresholds), where="post", **lines[row.setting])
    axes.set(xlabel="Normalised score τ", ylabel="Share of runs above τ", ylim=(-0.03, 1.03))
    axes.grid(axis="y")


def draw_scores(axes: Axes, ranking: Ranking, colours: dict[Setting, str], names: dict[Setting, str]) -> None:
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


def axis_name(metric: str) -> str:
    return _AXIS_NAMES.get(metric, printable(metric))


def wrap(text: str, inches: float, lines: int = 4) -> str:
    return textwrap.fill(text, int(inches / CHARACTER), max_lines=lines, placeholder=" …", break_on_hyphens=False)
