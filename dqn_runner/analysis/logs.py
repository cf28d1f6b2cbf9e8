"""Reading one quantity from a run's `metrics.jsonl`, which may still be growing."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

_NUMBERS = {int, float, bool}


class Series(NamedTuple):
    """Finite values in order of step."""

    steps: np.ndarray
    values: np.ndarray


def read_series(folder: Path, name: str, file: str = "metrics.jsonl") -> Series:
    # Parsing is most of a report's time, so only the lines that mention the name are parsed, and in one call.
    data = _content(folder / file)
    plain, escaped = json.dumps(name, ensure_ascii=False).encode(errors="replace"), json.dumps(name).encode()
    key = plain if plain == escaped or plain in data else escaped
    records = _parse([line for line in data.split(b"\n") if key in line])
    try:
        steps, values = [record["step"] for record in records], [record[name] for record in records]
        table = np.array([steps, values], dtype=float)
    except (KeyError, TypeError, ValueError):
        pairs = [(record.get("step"), record.get(name)) for record in records if isinstance(record, dict)]
        table = np.array([pair for pair in pairs if set(map(type, pair)) <= _NUMBERS], dtype=float).reshape(-1, 2).T
    table = table[:, np.isfinite(table).all(axis=0) & (table[0] >= 0)]
    return Series(*table[:, np.argsort(table[0], kind="stable")])


def logged_names(folder: Path) -> set[str]:
    records = _parse(_content(folder / "metrics.jsonl").splitlines())
    return {name for record in records if isinstance(record, dict) for name in record} - {"step"}


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def _parse(lines: list[bytes]) -> list[Any]:
    """The records on these lines, without those that are cut off or garbled."""
    with suppress(ValueError):
        return from_json(b"[" + b",".join(lines) + b"]")
    records = []
    for line in lines:
        with suppress(ValueError):
            records.append(from_json(line))
    return records
