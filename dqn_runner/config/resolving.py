"""Working out interpolations. OmegaConf takes a millisecond for each, so it gets only those that need it."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from hydra.core.utils import setup_globals
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_runner.config import limits, tuning
from dqn_runner.errors import BadKey, InputError


def resolve(raw: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """The top-level `keys` of `raw`, with their interpolations worked out. `raw` is not changed."""
    data = tuning.applied(raw)
    if not any(interpolations({key: data[key] for key in keys})):
        return {key: data[key] for key in keys}
    return dict(zip(keys, _select(data, keys), strict=True))


def resolve_key(raw: dict[str, Any], key: str) -> Any:
    """One dotted key's value."""
    return _select(tuning.applied(raw), [key])[0]


def interpolations(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from interpolations(item)
    elif isinstance(value, str) and "${" in value:
        yield value


def _select(data: dict[str, Any], keys: Collection[str]) -> list[Any]:
    values = [limits.at(data, tuple(key.split(".")) if key not in data else (key,)) for key in keys]
    open_keys = [key for key, value in zip(keys, values, strict=True) if any(interpolations(value))]
    if not open_keys:
        return values
    if not OmegaConf.has_resolver("now"):
        setup_globals()
    try:
        limits.check_growth(needed := _needed(data, open_keys))
        tree = OmegaConf.create(needed)
        found = {key: OmegaConf.select(tree, key, throw_on_missing=True) for key in open_keys}
        found = {
            key: OmegaConf.to_container(x, resolve=True) if OmegaConf.is_config(x) else x for key, x in found.items()
        }
    except limits.TooLarge as error:
        raise InputError(f"The config is past a limit: {error}. Keep large data in a file of its own.") from None
    except OmegaConfBaseException as error:
        key, reason = str(error.full_key), str(error).splitlines()[0]
        raise BadKey(
            key, f"{key} cannot be worked out: {reason}. Correct it, or write a literal ${{ as \\${{."
        ) from error
    return [found.get(key, value) for key, value in zip(keys, values, strict=True)]


def _needed(data: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """The sections of `data` and of its `hydra` that `keys` can lead to, going by the words in interpolations."""
    parts: dict[tuple[str, ...], Any] = {(name,): value for name, value in data.items() if name != "hydra"}
    parts |= {("hydra", name): value for name, value in (data.get("hydra") or {}).items()}
    words = {word for key in keys for word in key.split(".")} | set(keys)
    reached: dict[tuple[str, ...], Any] = {}
    while new := {path: value for path, value in parts.items() if path not in reached and path[-1] in words}:
        reached |= new
        texts = " ".join(interpolations(list(new.values())))
        words |= set(re.findall(r"[\w-]+", texts))
        if re.search(
            r"\$\{(?!oc\.env:)[\w.]+:|\$\{[^}]*\$\{", texts
        ):  # a resolver, or a computed key, may read anything
            return data
    needed: dict[str, Any] = {"hydra": {}}
    for path, value in reached.items():
        (needed["hydra"] if len(path) == 2 else needed)[path[-1]] = value
    return needed
