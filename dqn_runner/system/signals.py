"""A signal only sets a flag. The loop stops at its next boundary, where all state can be saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_ALWAYS = (signal.SIGINT, signal.SIGTERM)
STOP_SIGNALS = (
    *_ALWAYS,
    *(getattr(signal, name) for name in ("SIGHUP", "SIGUSR1", "SIGUSR2") if hasattr(signal, name)),
)


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """The others are taken only if they would kill the process: `nohup`, or a script's handler, stays."""
    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in STOP_SIGNALS if number in _ALWAYS or signal.getsignal(number) == signal.SIG_DFL]
    before = {number: signal.signal(number, handler) for number in taken if main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)


class Stop:
    def __init__(self) -> None:
        self.signal = 0
        self.pending: BaseException | None = None  # for the next signal to raise in the main thread
        self._since = 0.0

    @contextmanager
    def listening(self) -> Iterator["Stop"]:
        with handled_by(self._handle):
            yield self

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if error := self.pending:
            self.pending = None
            raise error
        if not self.signal:
            self.signal, self._since = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() - self._since > 1:
            # A second Ctrl-C gives up on saving. One within a second is the first again, passed on by a parent.
            raise KeyboardInterrupt
