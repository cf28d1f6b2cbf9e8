"""Writing a report's files."""

from pathlib import Path

from dqn_runner.analysis.page import as_html
from dqn_runner.analysis.plots import draw_plots
from dqn_runner.analysis.records import as_csv
from dqn_runner.analysis.report import Report
from dqn_runner.analysis.text import printable
from dqn_runner.errors import InputError


def write_files(report: Report, folder: Path) -> list[str]:
    """Write the page, the CSV and the plots into `folder`, and return their names."""
    plots = draw_plots(report)
    files = {"report.html": as_html(report, plots).encode(), "report.csv": as_csv(report).encode()}
    for plot in plots:
        files |= {f"{plot.name}.png": plot.png, f"{plot.name}.svg": plot.svg}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        message = f"--out {folder}: cannot write there ({error.strerror}). Name a folder that you can write to."
        raise InputError(printable(message)) from error
    return list(files)
