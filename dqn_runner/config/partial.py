"""A partial nested dict, as the overrides that would say the same."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from dqn_runner.config import builtin, limits
from dqn_runner.config.keys import GROUPS, schema_keys
from dqn_runner.config.overrides import Override, is_hydras, parse
from dqn_runner.config.schema import Config
from dqn_runner.errors import InputError


def is_whole(config: Mapping[Any, Any]) -> bool:
    """Whether it was composed or saved, and so needs no defaults."""
    keys = set(config)
    return "format_version" in keys or all(
        key in keys for key, field in Config.model_fields.items() if field.is_required()
    )


def as_overrides(config: Mapping[Any, Any], prefix: str = "") -> Iterator[Override]:
    """A group's `name` chooses that option."""
    for name, item in config.items():
        key, value = f"{prefix}{name}", _plain(item, f"{prefix}{name}", 0)
        group, _, rest = key.partition(".")
        if rest == "name" and group in GROUPS and (group != "env" or value in builtin.options("env")):
            key = group
        nests = key in schema_keys() or key.partition(".")[0] == "hydra"
        if isinstance(value, dict) and value and nests and key not in ("env.kwargs", "env.reset_options"):
            yield from as_overrides(value, f"{key}.")
        elif is_hydras(key):
            yield from parse([f"{key}={value if isinstance(value, str) else as_override(value)}"])
        else:
            yield Override(f"{key}={as_override(value)}", "+" * key.startswith("+"), key.lstrip("+"), value)


def as_override(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_override(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(as_override, value))}]"
    return value if isinstance(value, str) and value.replace(".", "_").isidentifier() else json.dumps(value)


def _plain(value: Any, key: str, depth: int) -> Any:
    if depth > limits.NESTING:
        raise InputError(f"{key} nests more than {limits.NESTING} deep. Flatten it.")
    if isinstance(value, Mapping):
        return {name: _plain(item, f"{key}.{name}" if depth < 3 else key, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if not isinstance(value, type) and hasattr(value, "tolist"):  # NumPy's
        return value.tolist()
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"{key} is a {type(value).__name__}, and a config holds only numbers, text, lists and dicts. "
            "Name a class as text, as in '__main__.MyAgent', and give an env's function as train(config, env=...)."
        )
    return value
