"""A table's columns as a policy sees them. It is kept in the `Spec`, so a policy reads a row without its table."""

import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any

import numpy as np

from dqn_runner.envs.spec import ACTION_MASK, Field, Spec
from dqn_runner.errors import InputError, did_you_mean

NUMBERS, CATEGORIES = "numbers", "categories"  # the fields


@dataclass(frozen=True)
class Columns:
    numbers: list[str]
    categories: dict[str, list[str]]  # each one's values, in the order of their codes
    actions: list[Any]  # as the table spells them
    allowed: str | None

    @classmethod
    def of(cls, spec: Spec) -> "Columns":
        return cls(**json.loads(spec.columns))

    def spec(self, stack: int) -> Spec:
        sizes, fields = tuple(map(len, self.categories.values())), []
        for name, kind, dtype, count, details in (
            (NUMBERS, "vector", "float64", len(self.numbers), {}),
            (CATEGORIES, "categorical", "int32", len(sizes), {"sizes": sizes}),
        ):
            source: dict[str, Any] = {"path": (name,), "source_shape": (count,), "source_dtype": dtype, **details}
            fields += [Field(name, kind, (count,), dtype, stack, **source)] * bool(count)  # type: ignore[arg-type]
        if self.allowed:
            fields.append(Field(ACTION_MASK, "mask", (len(self.actions),), "bool", path=(ACTION_MASK,)))
        table, columns = json.dumps(self.actions), json.dumps(asdict(self))
        return Spec(tuple(fields), (len(self.actions),), action_table=table, columns=columns)

    def observation(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """A row's other columns are left aside."""
        if missing := [name for name in (*self.numbers, *self.categories) if name not in row]:
            raise InputError(f"The row lacks {', '.join(missing)}. Give a dict of the columns that the policy sees.")
        obs: dict[str, Any] = {
            NUMBERS: [_number(name, row[name]) for name in self.numbers],
            CATEGORIES: [_code(name, values, row[name]) for name, values in self.categories.items()],
        }
        if self.allowed and self.allowed not in row:
            warnings.warn(f"The row has no '{self.allowed}', so every action counts as allowed.", stacklevel=5)
        elif self.allowed:
            obs[ACTION_MASK] = mask = self.mask(row[self.allowed])
            if not mask.any():
                raise InputError(f"'{self.allowed}' names none of the actions that were logged: {self.actions}.")
        return obs

    def mask(self, allowed: Any) -> np.ndarray:
        """From a list, or from text such as `a|b`, `a b` or `[a, b]`. An action that was never logged has no place."""
        if isinstance(allowed, str) and place_of(allowed, self.actions) is None:
            allowed = re.split("[|,;]" if re.search("[|,;]", allowed) else r"\s+", allowed.strip("[]{}() "))
        names = (str(name).strip("'\" ") for name in np.ravel(allowed))
        places = {place_of(name, self.actions) for name in names}
        return np.array([place in places for place in range(len(self.actions))])


def place_of(value: Any, known: list[Any]) -> int | None:
    """Where a cell's value is among a column's. A number is the same however it is written."""
    spellings: list[Any] = [text := "" if value is None or value != value else str(value).strip()]
    with suppress(ValueError):
        spellings += [number := float(text), f"{number:.15g}"]
    return next((known.index(each) for each in spellings if each in known), None)


def _number(column: str, value: Any) -> float:
    with suppress(TypeError, ValueError):
        if isfinite(number := float({"true": 1, "false": 0}.get(str(value).strip().lower(), value))):
            return number
    raise InputError(f"'{column}' is {value!r} in this row, and the policy needs a finite number there.")


def _code(column: str, known: list[str], value: Any) -> int:
    if (code := place_of(value, known)) is None:
        raise InputError(f"'{column}' is {value!r}, which the policy has never seen.{did_you_mean(str(value), known)}")
    return code
