"""Writing a report's files."""

from pathlib import Path

from dqn_runner.analysis.curves import TaskCurves
from dqn_runner.analysis.latex import as_latex, games_latex
from dqn_runner.analysis.page import as_html
from dqn_runner.analysis.paper import paper_figures
from dqn_runner.analysis.plots import draw_plots
from dqn_runner.analysis.records import as_csv, curves_csv, games_csv
from dqn_runner.analysis.report import Report
from dqn_runner.errors import InputError, printable


def write_files(report: Report, folder: Path) -> list[str]:
    """Write the page, the tables and the figures into `folder`, and return their names."""
    curves = [TaskCurves(task, report.metric) for task in report.tasks]
    plots = draw_plots(report, curves)
    files = {"report.html": as_html(report, plots).encode(), "report.csv": as_csv(report).encode()}
    for plot in plots:
        files |= {f"{plot.name}.png": plot.png, f"{plot.name}.svg": plot.svg}
    files |= {"table.tex": as_latex(report).encode(), "curves.csv": curves_csv(report, curves).encode()}
    if len(report.tasks) > 1:
        files |= {"games.csv": games_csv(report).encode(), "games.tex": games_latex(report).encode()}
    files |= paper_figures(report, curves)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("profiles.pdf", "games.csv", "games.tex", "estimates.png", "estimates.svg"):  # an earlier report's
            (folder / name).unlink(missing_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        message = f"--out {folder}: cannot write there ({error.strerror}). Name a folder that you can write to."
        raise InputError(printable(message)) from error
    return list(files)
