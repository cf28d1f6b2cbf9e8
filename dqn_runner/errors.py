"""The failures that users see as one message, each with its exit status."""

import difflib
import importlib
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


class RunnerError(Exception):
    """A failure whose message names the cause and the fix."""

    exit_code = 1

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows."""
        return [f"{type(self).__name__}: {self}"]


class InputError(RunnerError):
    """Bad config or input, found before any training."""

    exit_code = 2


class BadKey(InputError):
    """A fault in one key, so that a caller who knows which file set it can say so."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(key, message)
        self.key, self.message = key, message

    def __str__(self) -> str:
        return self.message


class RunError(RunnerError):
    """A failure while running. The traceback goes to the run's log."""


class OwnClassFailed(RunError):
    """A user's class raised, or gave what it must not."""


class RunWarning(UserWarning):
    """Raised with `caution` from anywhere in a run, which shows it once and keeps it in its log."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, and it has been saved."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number

    def _render_traceback_(self) -> list[str]:
        return ["Interrupted, and saved."]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, with a leading space, or nothing if none is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(f"{purpose} needs the '{extra}' extra. In a clone of dqn-runner, run: pip install '.[{extra}]'")


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise missing_extra(extra, purpose) from error


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr)


def as_argument(key: str, value: object) -> str:
    """`key=value` for a hint, quoted so that it can be pasted into a shell."""
    return shlex.quote(f"{key}={value}")


def caution(message: str) -> None:
    """Warn through the run that this code is part of."""
    warnings.warn(message, RunWarning, stacklevel=2)


def printable(text: str) -> str:
    """Spell out control characters, which would steer a terminal or break an SVG file."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def brief(error: BaseException) -> str:
    """An exception on one line."""
    return " ".join((str(error) if isinstance(error, RunnerError) else f"{type(error).__name__}: {error}").split())


@contextmanager
def cautions_to(show: Callable[[str], None]) -> Iterator[None]:
    """Inside, each distinct `caution` goes to `show`, once."""
    shown: set[str] = set()
    show_other = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if not issubclass(category, RunWarning):
            show_other(message, category, *place, **options)
        elif str(message) not in shown:
            shown.add(str(message))
            show(str(message))

    with warnings.catch_warnings(action="always", category=RunWarning):
        warnings.showwarning = route
        yield
