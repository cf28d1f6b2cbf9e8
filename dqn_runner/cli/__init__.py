"""The commands. Each is imported inside the guard, which so covers a Ctrl-C in the first second too."""

import importlib
from collections.abc import Callable

from dqn_runner.cli.guard import guarded


def _command(module: str) -> Callable[[], int]:
    return guarded(lambda: importlib.import_module(f"{__name__}.{module}").main())


dqn_run, dqn_eval, dqn_report, dqn_runs, dqn_export = map(_command, ("run", "evaluate", "report", "runs", "export"))
