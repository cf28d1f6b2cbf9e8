"""The most that a run takes, each far above real use. docs/config.md lists them."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

ENVS = 16_384
THREADS = 1_024
FRAMES = 1_024  # in a stack
WORDS = 65_536
ACTIONS = 65_536
VECTOR = 1_000_000  # numbers in a vector, or categories in a field, with its stack
IMAGE = 50_000_000  # numbers in an image, with its stack
LAYERS = 256
WIDTH = 1_000_000
PARAMETERS = 1_000_000_000
ATOMS = 100_000
QUANTILES = 2_048
BATCH = 1_000_000
UPDATES = 100_000  # in one round, or epochs on one rollout: a signal waits for them all
WINDOW = 100_000  # steps in an n-step return, a rollout or a sequence

YAML_BYTES = 10_000_000
VALUES = 50_000  # in a config, with its aliases and interpolations written out
NESTING = 32

SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_REFERENCE = re.compile(r"\$\{\s*(\.*)([\w.]+)\s*\}")


class TooLarge(ValueError):
    """Its message says which limit, as the end of a sentence."""


def check_yaml(source: str | bytes) -> bool:
    """Refuse YAML past the limits, and say if it is a mapping or empty. Nothing can inflate a flat stream of events."""
    if len(source) > YAML_BYTES:
        raise TooLarge(f"it is larger than {YAML_BYTES:,} bytes")
    total, is_mapping = 0, True
    sizes: dict[str | None, int] = {}  # by anchor
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(source, SAFE_LOADER):
        if isinstance(event, yaml.NodeEvent) and not total:
            is_mapping = isinstance(event, yaml.MappingStartEvent) or getattr(event, "value", None) == ""
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise TooLarge(f"the alias *{event.anchor} contains itself")
            total += sizes.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        elif isinstance(event, yaml.ScalarEvent):
            total += 1
        if len(opened) > NESTING:
            raise TooLarge(f"it nests more than {NESTING} deep")
        if total > VALUES:
            raise TooLarge(f"it holds more than {VALUES:,} values, with its aliases written out")
    return is_mapping


def check_growth(data: Mapping[str, Any]) -> None:
    """Refuse a config that nests too deep, or whose interpolations multiply past the limit."""
    sizes: dict[tuple[Any, ...], int] = {}

    def size(value: Any, path: tuple[Any, ...], depth: int) -> int:
        if max(len(path), depth // 4) > NESTING:
            raise TooLarge(f"it nests more than {NESTING} deep")
        if path not in sizes:
            sizes[path] = 1  # a circle is OmegaConf's to report
            if isinstance(value, Mapping | list):
                items = value.items() if isinstance(value, Mapping) else enumerate(value)
                sizes[path] += sum(size(item, (*path, key), depth + 1) for key, item in items)
            elif isinstance(value, str):
                for dots, name in _REFERENCE.findall(value):
                    target = (*path[: -len(dots) if dots else 0], *name.split("."))
                    sizes[path] += size(at(data, target), target, depth + 1)
        if sizes[path] > VALUES:
            raise TooLarge(f"it holds more than {VALUES:,} values, with its interpolations written out")
        return sizes[path]

    size(data, (), 0)


def at(data: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        if isinstance(data, list) and str(key).isdigit() and int(key) < len(data):
            data = data[int(key)]
        else:
            data = data.get(key) if isinstance(data, Mapping) else None
    return data
