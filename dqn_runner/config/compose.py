"""From typed overrides to one validated config."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from dqn_runner.config import builtin
from dqn_runner.config.effects import needed_option
from dqn_runner.config.keys import GROUPS, flatten, nearest_key, within
from dqn_runner.config.library import Library, Selection, option_names
from dqn_runner.config.merging import merge_into
from dqn_runner.config.overrides import Override, is_sweep_setting
from dqn_runner.config.schema import Config, EnvConfig
from dqn_runner.config.validation import BadKey, ForeignKey
from dqn_runner.errors import InputError

_HYDRA_KEYS = ("hydra.run.dir", "hydra.job", "hydra.verbose", "hydra.output_subdir")


def select(library: Library, overrides: Sequence[Override]) -> Selection:
    """What one run's overrides come to, unresolved and unchecked."""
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
    if "format_version" in selection.data:  # a run's own config: the default agent's keys must not show through
        for key in builtin.declared("agent", "dqn"):
            if f"agent.{key}" not in (*selection.origins, *typed_keys(overrides)) and "agent.name" in selection.origins:
                selection.data["agent"].pop(key, None)
    return selection


@contextmanager
def naming_files(selection: Selection, overrides: Sequence[Override]) -> Iterator[None]:
    """Say which of the user's files set a key that turns out to be bad."""
    try:
        yield
    except BadKey as error:
        path = next((path for key, path in selection.origins.items() if within(key, error.key)), None)
        if path is None or error.key in typed_keys(overrides):
            raise
        raise InputError(f"{path}: {error}") from error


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
    hint = "" if parent in builtin.known_keys() else nearest_key(override.key, builtin.known_keys())
    raise InputError(f"{override.text}: {parent} has no part '{part}'.{hint} Set it whole, as in {parent}=VALUE.")


def typed_keys(overrides: Sequence[Override]) -> list[str]:
    """The keys that `overrides` set, those inside a typed mapping too."""
    return list(flatten({override.key: override.value for override in overrides if not override.removes}))


def check_typed_keys(config: Config, overrides: Sequence[Override], is_atari: Callable[[EnvConfig], bool]) -> None:
    for key in typed_keys(overrides):
        if needed := needed_option(config, key, is_atari):
            raise ForeignKey(key, needed)
