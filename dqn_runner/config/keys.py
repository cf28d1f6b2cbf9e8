"""Dotted keys: those in a nested mapping, and those that the schema knows."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from dqn_runner.config.schema import Config
from dqn_runner.errors import did_you_mean

GROUPS = ("env", "network", "buffer", "optimizer", "exploration", "agent", "preset", "distributed", "tracker")
OUR_GROUPS = (*GROUPS, "hydra/launcher", "hydra/sweeper", "hydra/sweeper/sampler")  # each always has a choice
COMBINING = ("buffer", "tracker")  # those that take a list of options


def flatten(data: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of `data` by dotted key. Lists are leaves; an empty mapping has none."""
    leaves: dict[str, Any] = {}
    for name, value in data.items():
        if isinstance(value, Mapping):
            leaves.update(flatten(value, f"{prefix}{name}."))
        else:
            leaves[f"{prefix}{name}"] = value
    return leaves


def within(key: str, *sections: str) -> bool:
    """Whether `key` is one of `sections`, or lies below one."""
    return any(key == section or key.startswith(f"{section}.") for section in sections)


@functools.cache
def schema_keys() -> tuple[str, ...]:
    """Every key and section of the config."""
    return tuple(_fields(Config, ""))


def _fields(model: type[BaseModel], prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key = prefix + (field.alias or name)
        yield key
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _fields(field.annotation, f"{key}.")


def nearest_key(key: str, known: Iterable[str]) -> str:
    """Like `did_you_mean`, but a right name in the wrong section (`lr`, `agent.lr`) counts as nearest."""
    known = list(known)
    name = key.rpartition(".")[2]
    namesakes = sorted((other for other in known if other.rpartition(".")[2] == name), key=len)
    if namesakes:
        return f" Did you mean {' or '.join(namesakes[:3])}?"
    return did_you_mean(key, known)
