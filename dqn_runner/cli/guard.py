"""How every command ends: one message on stderr and the documented exit status."""

import functools
import io
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import ParamSpec

from dqn_runner.errors import Interrupted, RunnerError
from dqn_runner.system.streams import heard_or_not, silence

P = ParamSpec("P")


def guarded(main: Callable[P, int | None]) -> Callable[P, int]:
    """Make `main` return an exit status, with no traceback for the failures that users can act on.

    Messages are printed as plain text, so brackets in a path or an override are never read as markup.
    """

    @functools.wraps(main)
    def run(*args: P.args, **kwargs: P.kwargs) -> int:
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            if getattr(sys, name) is None:  # closed by the shell; the next file to be opened would take its place
                silence(descriptor)
                setattr(sys, name, os.fdopen(descriptor, "w"))
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
        if takes_over := threading.current_thread() is threading.main_thread() and (
            signal.getsignal(signal.SIGINT) is signal.default_int_handler
        ):
            signal.signal(signal.SIGINT, _interrupt)
        try:
            return main(*args, **kwargs) or 0
        except RunnerError as error:
            with heard_or_not(sys.stderr):
                print(f"Error: {error}", file=sys.stderr)
            return error.exit_code
        except Interrupted as stop:  # whoever saved the work has already said how to continue it
            return stop.exit_code
        except KeyboardInterrupt:
            print("Stopped.", file=sys.stderr)
            return 128 + signal.SIGINT
        except BrokenPipeError:  # as in `dqn-run --help | head`
            return 1
        finally:
            with heard_or_not(sys.stdout):
                sys.stdout.flush()
            if takes_over:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    return run


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A library that is interrupted while it is imported may turn that into a traceback or a crash of its own."""
    while frame is not None:
        if frame.f_globals.get("__name__") == "importlib._bootstrap":
            os.write(2, b"Stopped.\n")
            os._exit(128 + number)
        frame = frame.f_back
    raise KeyboardInterrupt
