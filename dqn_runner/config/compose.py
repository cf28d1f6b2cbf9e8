"""From typed overrides to one validated config."""

import os
from collections.abc import Sequence
from typing import Any

from dqn_runner.config.effects import needed_option
from dqn_runner.config.keys import GROUPS, flatten, nearest_key, schema_keys, within
from dqn_runner.config.library import Library, Selection, merge_into, option_names
from dqn_runner.config.overrides import Override, is_sweep_setting, parse
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import BadKey, validate
from dqn_runner.errors import InputError

__all__ = ["ForeignKey", "apply", "assemble", "check_typed_keys", "compose", "compose_from", "typed_keys", "validate"]

_HYDRA_KEYS = ("hydra.run.dir", "hydra.job", "hydra.verbose", "hydra.output_subdir")


class ForeignKey(BadKey):
    """A typed key that belongs to an option that was not chosen."""


def compose(
    overrides: Sequence[str], config_dirs: Sequence[str | os.PathLike[str]] = (), config_name: str | None = None
) -> Config:
    """The config that `dqn-run` builds for these overrides, with the user's own YAML in `config_dirs`."""
    return compose_from(Library(config_dirs, config_name), parse(overrides))


def compose_from(library: Library, overrides: Sequence[Override]) -> Config:
    for override in overrides:
        if is_sweep_setting(override.key):
            raise InputError(f"{override.text} only applies to a sweep. Add -m, or leave it out.")
        group, _, name = override.key.partition(".")
        if name == "name" and group in GROUPS and group != "env":
            raise InputError(
                f"{override.text} would leave out that option's own settings. Use {group}={override.value}."
            )
        if within(override.key, "hydra") and not within(override.key, *_HYDRA_KEYS):
            raise InputError(f"dqn-run has no key {override.key}. For Hydra's features, see dqn-run --help.")
    selection = assemble(library, overrides)
    if (folder := flatten(selection.data).get("hydra.run.dir", ".")) != "." and selection.data.get("run_dir") is None:
        selection.data["run_dir"] = folder
    try:
        config = validate(selection.data, library.options("preset"))
    except BadKey as error:
        path = next((path for key, path in selection.origins.items() if within(key, error.key)), None)
        if path is None or error.key in typed_keys(overrides):
            raise
        raise InputError(f"{path}: {error}") from error
    check_typed_keys(config, overrides)
    return config


def assemble(library: Library, overrides: Sequence[Override]) -> Selection:
    """The chosen files with the typed values on top, unresolved and unchecked."""
    choices = [override for override in overrides if library.is_choice(override)]
    selection = library.select(choices)
    for choice in choices:
        # A top-level file is merged last, so a name that it sets would undo the typed choice.
        path = selection.origins.get(f"{choice.key}.name")
        if choice.key in GROUPS and path is not None and path == library.primary:
            name = selection.data[choice.key]["name"]
            if [name] != option_names(choice):
                raise InputError(
                    f"{choice.text} conflicts with {path}, which sets {choice.key}.name to {name}. "
                    f"Remove that file's {choice.key} section, or choose the option in its defaults list."
                )
    for override in overrides:
        if override not in choices:
            apply(selection.data, override)
    return selection


def apply(data: dict[str, Any], override: Override) -> None:
    """Set or remove one key. A new key needs no `+`: the schema decides which keys exist."""
    *parents, name = override.key.split(".")
    node: Any = data
    for part in parents:
        slot = _slot(node, part, override)
        if isinstance(node, dict) and node.get(slot) is None:
            node[slot] = {}
        node = node[slot]
    slot = _slot(node, name, override)
    if override.removes:
        if isinstance(node, dict) and slot not in node:
            raise InputError(
                f"{override.text}: there is no such key to remove.{nearest_key(override.key, flatten(data))}"
            )
        del node[slot]
    elif isinstance(node, dict):
        merge_into(node, {slot: override.value})
    else:
        node[slot] = override.value


def _slot(node: Any, part: str, override: Override) -> Any:
    if isinstance(node, dict):
        return part
    if isinstance(node, list) and part.isdigit() and int(part) < len(node):
        return int(part)
    parent = override.key[: override.key.rindex(f".{part}")]
    hint = "" if parent in schema_keys() else nearest_key(override.key, schema_keys())
    raise InputError(f"{override.text}: {parent} has no part '{part}'.{hint} Set it whole, as in {parent}=VALUE.")


def typed_keys(overrides: Sequence[Override]) -> list[str]:
    """The keys that `overrides` set, those inside a typed mapping too."""
    return list(flatten({override.key: override.value for override in overrides if not override.removes}))


def check_typed_keys(config: Config, overrides: Sequence[Override]) -> None:
    for key in typed_keys(overrides):
        if needed := needed_option(config, key):
            raise ForeignKey(key, f"{key} only exists with {needed}. Choose that, or leave the key out.")
