"""`dqn-runs`: what has been run, newest first."""

import argparse
import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from dqn_runner.cli.guard import guarded
from dqn_runner.errors import InputError, printable, warn
from dqn_runner.storage.files import as_json
from dqn_runner.storage.finding import last_written, marks_a_run, walk
from dqn_runner.storage.folder import RunFolder

_FIELDS = ("status", "steps", "total_steps", "env_id", "eval_return_mean", "estimate", "overrides", "name", "tags")
_HEADINGS = ("Last written", "Status", "Steps", "Env", "Return", "Folder", "Overrides")


@guarded
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="dqn-runs", description="List runs, the one written to last first.")
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="runs, sweeps or folders above them (default: outputs)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    args = parser.parse_intermixed_args(argv)
    paths = [Path(path).expanduser() for path in args.paths] or [path for path in [Path("outputs")] if path.exists()]
    found = [(last_written(folder, files), folder) for folder, files in walk(paths) if marks_a_run(files)]
    runs = [_describe(RunFolder(folder), written) for written, folder in sorted(found, reverse=True)]
    if args.json:
        print(as_json(runs, indent=2))
    else:
        print(_table(runs) if runs else f"No runs in {printable(', '.join(args.paths) or 'outputs')}.")


def _describe(folder: RunFolder, written: float) -> dict[str, Any]:
    try:
        summary = folder.read_summary()
    except InputError as error:
        warn(printable(str(error)))
        summary = {}
    run = {"run_dir": str(folder.path), **{key: summary.get(key) for key in _FIELDS}}
    if run["status"] == "running" and not folder.is_live():
        run["status"] = "killed"
    run["status"] = run["status"] or "unreadable"
    run["overrides"] = list(map(str, run["overrides"])) if isinstance(run["overrides"], list) else []
    return {**run, "last_written": datetime.fromtimestamp(written).astimezone().isoformat(timespec="seconds")}


def _table(runs: Sequence[dict[str, Any]]) -> str:
    """Padded by hand: Rich takes a second for 1,000 rows."""
    rows = [_HEADINGS, *map(_cells, runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    signs = [">" if heading in ("Steps", "Return") else "<" for heading in _HEADINGS]
    return "\n".join("  ".join(map("{:{}{}}".format, row, signs, widths)).rstrip() for row in rows)


def _cells(run: dict[str, Any]) -> tuple[str, ...]:
    def number(key: str, style: str) -> str:
        return format(run[key], style) if isinstance(run[key], int | float) else "-"

    typed = shlex.join(text for text in run["overrides"] if not text.startswith("run_dir="))
    time = run["last_written"][:16].replace("T", " ")
    estimated = run["eval_return_mean"] is None and run["estimate"] is not None
    score = f"~{number('estimate', ',.5g')}" if estimated else number("eval_return_mean", ",.5g")
    cells = time, run["status"], number("steps", ","), run["env_id"] or "-", score
    return tuple(printable(str(cell)) for cell in (*cells, run["run_dir"], typed))
