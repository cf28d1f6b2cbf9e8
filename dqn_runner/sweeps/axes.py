"""What a sweep varies: each override as the values that it stands for."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.core.override_parser.types import Glob, IntervalSweep, RangeSweep

from dqn_runner.config.library import Library
from dqn_runner.config.overrides import FOLDER_KEYS, TEXT_KEYS, read_value, split
from dqn_runner.errors import InputError

MAX_JOBS = 10_000
_PARAMS = "hydra.sweeper.params."


@dataclass(frozen=True)
class Axis:
    text: str
    """The override as typed."""
    choices: tuple[str, ...] = ()
    """Its values, as they would be typed; none for an interval."""
    span: IntervalSweep | RangeSweep | None = None
    """The order among the values, which a search can use."""

    @property
    def key(self) -> str:
        return split(self.text)[1]

    @property
    def varies(self) -> bool:
        return self.span is not None or len(self.choices) > 1

    @property
    def extremes(self) -> Sequence[object]:
        """The values that stand for the whole axis when checking it."""
        if isinstance(self.span, IntervalSweep):
            return self.span.start, self.span.end
        return self.choices if self.span is None else (self.choices[0], self.choices[-1])

    def at(self, value: object) -> str:
        """The override for one value."""
        name, equals, _ = self.text.partition("=")
        return f"{name}={value}" if equals else name


def unwrapped(text: str) -> str:
    """`hydra.sweeper.params.KEY=VALUES` as the plain `KEY=VALUES` that it means."""
    return text.lstrip("+").removeprefix(_PARAMS) if split(text)[1].startswith(_PARAMS) else text


def read_axis(text: str, library: Library) -> Axis:
    _, key, value = split(text)
    if key in FOLDER_KEYS or (key in TEXT_KEYS and Path(value).expanduser().exists()):
        return Axis(text, (value,))
    if key in TEXT_KEYS and not value.startswith(("'", '"', "choice(")):
        return Axis(text, tuple(value.split(",")))
    parsed = read_value(text, value)
    if parsed is None or not parsed.is_sweep_override():
        return Axis(text, (value,))

    sweep = parsed.value()
    if isinstance(sweep, IntervalSweep):
        assert sweep.start is not None
        assert sweep.end is not None
        if sweep.start >= sweep.end or ("log" in sweep.tags and sweep.start <= 0):
            raise InputError(f"{text}: an interval must rise, and a log interval must start above 0.")
        return Axis(text, span=sweep)
    if isinstance(sweep, RangeSweep) and not sweep.step:
        raise InputError(f"{text} has a step of 0. Give range(START,STOP,STEP) a step that moves.")
    if isinstance(sweep, RangeSweep) and sweep.shuffle and (sweep.stop - sweep.start) / sweep.step > MAX_JOBS:  # type: ignore[operator]
        raise InputError(f"{text} has more than {MAX_JOBS:,} values to shuffle. Narrow it, or search with Optuna.")
    values = sweep.filter(library.options(key)) if isinstance(sweep, Glob) else parsed.sweep_string_iterator()
    choices = tuple(dict.fromkeys(itertools.islice(values, MAX_JOBS + 1)))
    if not choices:
        raise InputError(f"{text} gives no values. Widen it, or leave it out.")
    return Axis(text, choices, sweep if isinstance(sweep, RangeSweep) else None)


def grid(axes: Sequence[Axis]) -> Iterator[list[str]]:
    """The overrides of every combination, the last axis changing fastest."""
    for axis in axes:
        if not axis.choices:
            raise InputError(
                f"{axis.text} cannot be listed. Search it with hydra/sweeper=optuna, or give values: a,b,c."
            )
    if math.prod(len(axis.choices) for axis in axes) > MAX_JOBS:
        raise InputError(f"This sweep has more than {MAX_JOBS:,} jobs. Split it, or search with hydra/sweeper=optuna.")
    for values in itertools.product(*(axis.choices for axis in axes)):
        yield [axis.at(value) for axis, value in zip(axes, values, strict=True)]


def first_of(text: str, library: Library) -> str:
    """The override with the first of its values."""
    axis = read_axis(unwrapped(text), library)
    return axis.at(axis.extremes[0])
