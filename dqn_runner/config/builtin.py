"""What the files in `conf/` declare: their options, each option's own keys, and the keys that can be tuned."""

import copy
import functools
import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from dqn_runner.config.keys import flatten, schema_keys
from dqn_runner.config.limits import SAFE_LOADER

FOLDER = Path(str(resources.files("dqn_runner.conf")))  # importing it also registers the `tuned` resolver

_TUNED_UNDER = re.compile(r",\s*([A-Za-z_][\w.]*)\}$")


@functools.cache
def options(group: str) -> list[str]:
    return sorted(path.stem for path in (FOLDER / group).glob("*.yaml"))


def owners(key: str) -> list[str]:
    """The options whose files declare `key`; none if every option shares it."""
    group = key.partition(".")[0]
    if key in _declared(FOLDER / "config.yaml"):
        return []
    return [option for option in options(group) if key in _declared(FOLDER / group / f"{option}.yaml")]


def declared(group: str, option: str) -> dict[str, Any]:
    """An option's file as it stands, unresolved."""
    return copy.deepcopy(_read(FOLDER / group / f"{option}.yaml"))


@functools.cache
def known_keys() -> tuple[str, ...]:
    """Every key and section of the config, with those of each built-in agent."""
    own = (f"agent.{key}" for option in options("agent") for key in declared("agent", option) if key != "tuned")
    return tuple(dict.fromkeys([*schema_keys(), *own]))


@functools.cache
def tunable() -> frozenset[str]:
    """The keys that some built-in file looks for under `tuned`."""
    return frozenset().union(*(tuned_keys(_declared(path)) for path in FOLDER.rglob("*.yaml")))


def tuned_keys(leaves: Mapping[str, Any]) -> set[str]:
    """The keys that the `${tuned:...}` values among `leaves` look for."""
    return {
        alias[1] if (alias := _TUNED_UNDER.search(value)) else key
        for key, value in leaves.items()
        if isinstance(value, str) and value.startswith("${tuned:")
    }


@functools.cache
def _declared(path: Path) -> dict[str, Any]:
    return flatten(_read(path), "" if path.parent == FOLDER else f"{path.parent.name}.")


@functools.cache
def _read(path: Path) -> dict[str, Any]:
    return yaml.load(path.read_bytes(), SAFE_LOADER) or {}
