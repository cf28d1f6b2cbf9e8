"""What an env can do to the whole process: hang in it, or crash it."""

import faulthandler
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

from dqn_runner.errors import RunError
from dqn_runner.system.signals import STOP_SIGNALS, Stop

GRACE_SECONDS = 15.0  # after a signal, for one call into an env to return
_LAST_SECONDS = 5.0  # and then for the run to end by itself
_CALLERS = ("dqn_runner.envs.recorded", "dqn_runner.envs.workers", "dqn_runner.envs.vector.driver")


class Hung(BaseException):
    """Raised inside the env, past any `except Exception` of its own."""


@contextmanager
def tracing_crashes(log: Path) -> Iterator[None]:
    enabled = faulthandler.is_enabled()
    with log.open("a") as file:
        faulthandler.enable(file)
        try:
            yield
        finally:
            faulthandler.enable(2) if enabled else faulthandler.disable()


@contextmanager
def watching(stop: Stop, give_up: Callable[[str], None]) -> Iterator[None]:
    """End a run that is asked to stop while its env hangs, with a `RunError` or else after calling `give_up`.

    A thread hears of the signal through the wake-up descriptor, as Python's handlers do not run while C code hangs.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    thread = threading.Thread(target=_watch, args=(reader, stop, give_up), daemon=True)
    thread.start()
    try:
        yield
    except Hung as hung:
        raise RunError(str(hung)) from hung
    finally:
        signal.set_wakeup_fd(before)
        writer.shutdown(socket.SHUT_WR)  # a forked child of the env's may hold a copy
        thread.join()
        reader.close()
        writer.close()


def _watch(reader: socket.socket, stop: Stop, give_up: Callable[[str], None]) -> None:
    def ended_within(seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while select.select([reader], [], [], max(0, deadline - time.monotonic()))[0]:
            if not reader.recv(64):
                return True
        return False

    while not set(heard := reader.recv(64)) & set(STOP_SIGNALS):
        if not heard:
            return
    call, since = None, 0.0
    while (now := _call_into_env()) is None or now is not call or time.monotonic() - since < GRACE_SECONDS:
        if now is not call:
            call, since = now, time.monotonic()
        if ended_within(GRACE_SECONDS / 50):
            return
    cause = f"The env hangs: it has not returned in the {GRACE_SECONDS:g} s since the run was asked to stop."
    stop.pending = Hung(cause)
    signal.pthread_kill(_main(), signal.SIGTERM)
    if not ended_within(_LAST_SECONDS) and _call_into_env():
        with suppress(OSError):
            give_up(f"{cause}\n{''.join(traceback.format_stack(sys._current_frames()[_main()]))}")
        os._exit(1)


def _main() -> int:
    return threading.main_thread().ident or 0


def _call_into_env() -> FrameType | None:
    """The main thread's innermost frame in the code that calls envs."""
    frames = traceback.walk_stack(sys._current_frames()[_main()])
    return next((frame for frame, _ in frames if frame.f_globals.get("__name__") in _CALLERS), None)
