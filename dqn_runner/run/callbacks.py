"""A run's callbacks: building them, calling them, and keeping their state."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from dqn_runner.base.callback import Callback
from dqn_runner.config.schema import Config
from dqn_runner.config.secrets import revealed
from dqn_runner.errors import InputError, RunError, RunnerError, brief, caution, did_you_mean
from dqn_runner.evaluation.current import CurrentPolicy
from dqn_runner.evaluation.policy import Policy, restore_policy
from dqn_runner.storage.metrics import MetricsLog, check_own_name
from dqn_runner.system.plain import plain_copy
from dqn_runner.system.seeding import derive_seed, isolated
from dqn_runner.system.targets import cannot_build, class_name, locate

_HOOKS = ("on_start", "on_metrics", "on_end")


class CallbackFailed(RunError):
    """Training itself is sound, so it can be saved."""


class RunHandle:
    """The `Run` that callbacks get."""

    def __init__(self, config: Config, folder: Path, current: CurrentPolicy, log: MetricsLog) -> None:
        self.config, self.folder, self._current, self._log = config, folder, current, log
        self.stopped = self.pruned = False

    @property
    def step(self) -> int:
        return self._current.trainer.step

    def policy(self) -> Policy:
        return restore_policy(self.config, self._current.pack(), torch.device("cpu"), "this run")

    def log(self, values: Mapping[str, float]) -> None:
        numbers = {}
        for name, value in values.items():
            check_own_name(name, "run.log")
            if isinstance(value, str) or not hasattr(value, "__float__"):
                raise RunError(f"run.log takes numbers, but '{name}' is {value!r}.")
            if math.isfinite(value):
                numbers[name] = value if type(value) is int else float(value)
            else:
                caution(f"A callback's '{name}' is left out of the logs where it is {float(value)}.")
        if numbers:
            self._log.log(self.step, numbers)
            self._log.flush()  # a tracker reads the file, also after the last hook

    def stop(self) -> None:
        self.stopped = True

    def prune(self) -> None:
        """For a search: end here, saved but with no closing evaluation. A resume by hand goes on."""
        self.pruned = True


class Callbacks:
    """They run on process-wide random streams of their own, so one that only reads changes no weight."""

    def __init__(self, config: Config, given: Sequence[Callback], own: Sequence[Callback] = ()) -> None:
        if not isinstance(given, Sequence):
            raise InputError(f"callbacks takes a list, as in callbacks=[{type(given).__name__}()].")
        self._seed, self._lines = config.seed, 0
        with isolated(derive_seed(config.seed, "callbacks")):
            callbacks = [
                *(_build(str(entry.target), revealed(entry.arguments)) for entry in config.callbacks),
                *given,
                *own,
            ]
        self._by_name: dict[str, Any] = {}  # by class and rank, which is how a saved state finds its owner again
        ranks: Counter[str] = Counter()
        for callback in callbacks:
            _check(callback)
            ranks[name := type(callback).__qualname__] += 1
            self._by_name[f"{name} {ranks[name]}"] = callback
        self._unread: dict[str, deque[dict[str, Any]]] = {
            name: deque() for name, callback in self._by_name.items() if _has(callback, "on_metrics")
        }
        self._saved: dict[str, Any] = {}

    @property
    def read_metrics(self) -> bool:
        return bool(self._unread)

    def start(self, run: RunHandle) -> None:
        for callback in self._by_name.values():
            self._call(callback, "on_start", run)

    def post(self, line: Mapping[str, Any]) -> None:
        for unread in self._unread.values():
            unread.append(dict(line))

    def deliver(self, run: RunHandle) -> None:
        """Hand over the posted lines. One that a callback fails on stays, and is handed to it again after a resume."""
        while longest := max(map(len, self._unread.values()), default=0):
            for name, unread in self._unread.items():
                if len(unread) == longest:
                    self._call(self._by_name[name], "on_metrics", run, dict(unread[0]))
                    unread.popleft()
            self._lines += 1

    def end(self, run: RunHandle, summary: Mapping[str, Any]) -> list[CallbackFailed]:
        """Each is called, whatever the others do. Returns their failures."""
        failures = []
        for callback in self._by_name.values():
            try:
                self._call(callback, "on_end", run, plain_copy(summary, self))
            except CallbackFailed as failure:
                failures.append(failure)
        return failures

    def state_dict(self) -> tuple[dict[str, Any], CallbackFailed | None]:
        """The state, and the first failure to give one. That callback keeps the state that it gave before."""
        failures = []
        for name, callback in self._by_name.items():
            if _has(callback, "state_dict"):
                try:
                    with _naming(callback, "state_dict"):
                        self._saved[name] = plain_copy(callback.state_dict(), callback)
                except CallbackFailed as failure:
                    failures.append(failure)
        unread = {name: list(lines) for name, lines in self._unread.items()}
        return {"states": dict(self._saved), "unread": unread, "lines": self._lines}, next(iter(failures), None)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._saved, self._lines = dict(state["states"]), state["lines"]
        for name, saved in self._saved.items():
            if (callback := self._by_name.get(name)) is None:
                caution(
                    f"The run had a callback {name.rpartition(' ')[0]}, and goes on without it. "
                    "To keep it, stop now and give it again: in callbacks, or to train."
                )
            elif _has(callback, "load_state_dict"):
                with _naming(callback, "load_state_dict", InputError):
                    callback.load_state_dict(plain_copy(saved, callback))
        for name, unread in self._unread.items():
            unread.extend(state["unread"].get(name, ()))

    def _call(self, callback: Any, hook: str, *arguments: Any) -> None:
        if _has(callback, hook):
            with isolated(derive_seed(self._seed, hook, self._lines)), _naming(callback, hook):
                getattr(callback, hook)(*arguments)


def _build(target: str, arguments: dict[str, Any]) -> Any:
    make = locate(target, "callbacks: _target_")
    try:
        return make(**arguments)
    except Exception as error:
        raise cannot_build("callbacks: _target_", target, error, "the entry's other keys") from error


def _has(callback: Any, method: str) -> bool:
    found = getattr(callback, method, None)
    return callable(found) and getattr(found, "__func__", None) is not getattr(Callback, method)


def _check(callback: Any) -> None:
    if isinstance(callback, type):
        raise InputError(f"callbacks takes instances, and {callback.__name__} is a class. Give {callback.__name__}().")
    name = class_name(callback)
    if not isinstance(callback, Callback) and not any(_has(callback, hook) for hook in _HOOKS):
        raise InputError(f"{name} is not a callback. Subclass dqn_runner.extend.Callback.")
    if _has(callback, "state_dict") != _has(callback, "load_state_dict"):
        raise InputError(f"{name} has only one of state_dict and load_state_dict, so it cannot resume. Add the other.")
    for method in dir(type(callback)):
        if method.startswith("on_") and method not in _HOOKS:
            hint = did_you_mean(method, _HOOKS)
            caution(f"The runner never calls {name}.{method}; it calls {', '.join(_HOOKS)}.{hint}")


@contextmanager
def _naming(callback: Any, method: str, kind: type[RunnerError] = CallbackFailed) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise kind(f"The callback {class_name(callback)} failed in {method}. {brief(error)}") from error
