"""`dqn-report`: which setting won."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.text import Text

from dqn_runner.analysis.records import as_json
from dqn_runner.analysis.report import build_report
from dqn_runner.analysis.terminal import print_notes, print_report
from dqn_runner.cli.guard import guarded
from dqn_runner.errors import printable

_PIPED_WIDTH = 200


@guarded
def main(argv: Sequence[str] | None = None) -> None:
    args = _parser().parse_intermixed_args(argv)
    report = build_report(args.paths, args.metric, minimize=args.minimize, labels=args.label, baselines=args.baselines)
    written = []
    if args.out:
        from dqn_runner.analysis.files import write_files  # Matplotlib is slow to import

        written = write_files(report, args.out)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal can show every name
    console = Console(stderr=args.json)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    if args.json:
        print(as_json(report))
        print_notes(report, console)
    else:
        print_report(report, console)
    if written:
        console.print(Text(printable(f"Wrote to {args.out}: {', '.join(written)}")), soft_wrap=True)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="dqn-report",
        description="Group runs by the settings that differ, pool their seeds, and say which setting won.",
        epilog="Example: dqn-report outputs --out report",
    )
    add = parser.add_argument
    add("paths", nargs="+", type=_path, metavar="PATH", help="a run, a sweep, or any folder above them")
    add("--out", type=_path, metavar="DIR", help="also write an HTML page, a LaTeX table, CSVs and figures there")
    add("--label", action="append", default=[], metavar="OVERRIDES=NAME", help="name a setting; their order is kept")
    add("--json", action="store_true", help="print JSON in place of the tables")
    add(
        "--metric",
        metavar="NAME",
        help="a summary field, a logged value, auc or steps_to:SCORE (default: eval_return_mean, or estimate)",
    )
    add("--baselines", type=_path, metavar="FILE.csv", help="published scores: method, env, score and, if any, seed")
    add("--minimize", action="store_true", help="rank the lowest score first")
    return parser


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("is empty; name a folder")
    try:
        return Path(text).expanduser()
    except RuntimeError:  # ~name, where name is not a user
        return Path(text)
