"""Standard streams that nobody reads any more."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TextIO, cast

if TYPE_CHECKING:
    from rich.console import Console


def silence(descriptor: int) -> None:
    if (null := os.open(os.devnull, os.O_WRONLY)) != descriptor:
        os.dup2(null, descriptor)
        os.close(null)


@contextmanager
def heard_or_not(stream: TextIO) -> Iterator[None]:
    """A closed terminal or pipe is no reason to lose a run. From then on, what anything prints there goes nowhere."""
    try:
        yield
    except OSError:
        with suppress(OSError, ValueError):
            silence(stream.fileno())


class Lenient:
    """A stream for Rich, whose answer to a broken pipe is to end the process."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with heard_or_not(self._stream):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with heard_or_not(self._stream):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def console(stream: TextIO) -> "Console":
    """One that prints text as it is."""
    from rich.console import Console

    return Console(file=cast(TextIO, Lenient(stream)), markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    with heard_or_not(sys.stdout):
        print(message, flush=True)
