"""`dqn-export`: a run's policy, for use outside Python."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from dqn_runner.cli.guard import guarded
from dqn_runner.errors import InputError
from dqn_runner.storage.folder import find_run


@guarded
def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="dqn-export", description="Write a run's policy as an ONNX graph.")
    parser.add_argument("run", metavar="RUN", help="a run's folder, or a checkpoint or snapshot in it")
    parser.add_argument("file", metavar="FILE.onnx")
    parser.add_argument("--best", action="store_true", help="the policy of its best evaluation, not its newest")
    parser.add_argument("--wrapped", action="store_true", help="take what the wrappers return, whatever they learned")
    args = parser.parse_args(argv)
    path = Path(args.file).expanduser()
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{args.file} does not end in .onnx, the one format there is. Write dqn-export RUN FILE.onnx")
    find_run(args.run)

    from dqn_runner.export.onnx_file import export  # PyTorch is slow to import

    ports = export(args.run, path, args.best, args.wrapped, lambda notice: print(notice, file=sys.stderr))
    print("\n  ".join([f"Wrote {path}", *ports]))
