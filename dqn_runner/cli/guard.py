"""How every command ends: one message on stderr and the documented exit status."""

import functools
import io
import os
import signal
import sys
from collections.abc import Callable
from typing import ParamSpec

from dqn_runner.errors import Interrupted, RunnerError

P = ParamSpec("P")


def guarded(main: Callable[P, int | None]) -> Callable[P, int]:
    """Make `main` return an exit status, with no traceback for the failures that users can act on.

    Messages are printed as plain text, so brackets in a path or an override are never read as markup.
    """

    @functools.wraps(main)
    def run(*args: P.args, **kwargs: P.kwargs) -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
        try:
            status = main(*args, **kwargs) or 0
            sys.stdout.flush()
            return status
        except RunnerError as error:
            print(f"Error: {error}", file=sys.stderr)
            return error.exit_code
        except Interrupted as stop:  # whoever saved the work has already said how to continue it
            return stop.exit_code
        except KeyboardInterrupt:
            print("Stopped.", file=sys.stderr)
            return 128 + signal.SIGINT
        except BrokenPipeError:  # as in `dqn-run --help | head`; Python flushes stdout once more at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1

    return run
