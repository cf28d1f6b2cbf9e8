"""From typed overrides to one validated config."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dqn_runner.config import builtin
from dqn_runner.config.effects import needed_option
from dqn_runner.config.keys import GROUPS, flatten, nearest_key, within
from dqn_runner.config.library import Library, Selection, option_names
from dqn_runner.config.merging import merge_into
from dqn_runner.config.overrides import Override, is_hydras, spelled, split
from dqn_runner.config.schema import Config, EnvConfig
from dqn_runner.config.validation import ForeignKey, declare_own_keys
from dqn_runner.errors import BadKey, InputError


def select(library: Library, overrides: Sequence[Override]) -> Selection:
    """The chosen files with the typed values on top, unresolved and unchecked."""
    selection = library.select(overrides)
    data = selection.data
    for override in overrides:
        if library.is_choice(override):
            _check_choice(library, selection, override)
        elif not is_hydras(override.key):
            group, _, name = override.key.partition(".")
            if name == "name" and group in GROUPS and group not in ("env", "tracker"):
                raise InputError(
                    f"{override.text} would leave out that option's settings. Use {group}={override.value}."
                )
            selection.arguments.append(spelled(override, "" if has_key(data, override.key) else "++"))
            apply(data, Override(override.text, override.prefix, override.key, library.stamped(override.value)))
    if "format_version" in data and "agent.name" in selection.origins:  # a run's own config is whole
        for key in builtin.declared("agent", "dqn"):
            if f"agent.{key}" not in (*selection.origins, *typed_keys(overrides)):
                data["agent"].pop(key, None)
    if isinstance(optimizer := data.get("optimizer"), dict) and optimizer.get("_target_"):  # it has its own defaults
        for key in optimizer.keys() & {"weight_decay", "eps", "betas", "decay", "decay_vectors", "momentum"}:
            if f"optimizer.{key}" not in (*selection.origins, *typed_keys(overrides)):
                del optimizer[key]
    declare_own_keys(
        data,
        added_keys(overrides),
        [group.partition("@")[-1] or group for group in data["hydra"]["runtime"]["choices"]],
    )

    data["hydra"]["overrides"]["task"] = task = [each.text for each in overrides if not is_hydras(each.key)]
    data["hydra"]["job"]["override_dirname"] = override_dirname(task, data["hydra"])
    return selection


def override_dirname(task: Sequence[str], hydra: Mapping[str, Any]) -> str:
    """From the overrides as they were typed, without the signs and quotes that Hydra needs added."""
    naming = hydra["job"]["config"]["override_dirname"]
    kept = sorted(text for text in task if split(text)[1] not in naming["exclude_keys"])
    return naming["item_sep"].join(text.replace("=", naming["kv_sep"]) for text in kept)


def added_keys(overrides: Sequence[Override]) -> list[str]:
    """The top-level keys that were typed with a `+`."""
    return [each.key.partition(".")[0] for each in overrides if each.prefix.startswith("+")]


def has_key(data: Any, key: str) -> bool:
    for part in key.split("."):
        if not (isinstance(data, dict) and part in data):
            return isinstance(data, list)
        data = data[part]
    return True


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


def _check_choice(library: Library, selection: Selection, choice: Override) -> None:
    """A top-level file is merged last, so a name that it sets would undo the typed choice."""
    path = selection.origins.get(f"{choice.key}.name")
    if choice.key in GROUPS and path is not None and path == library.files.primary:
        name = selection.data[choice.key]["name"]
        if [name] != option_names(choice):
            raise InputError(
                f"{choice.text} conflicts with {path}, which sets {choice.key}.name to {name}. "
                f"Remove that file's {choice.key} section, or choose the option in its defaults list."
            )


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
        merge_into(node, {slot: copy.deepcopy(override.value)})
    else:
        node[slot] = copy.deepcopy(override.value)


def _slot(node: Any, part: str, override: Override) -> Any:
    if isinstance(node, dict):
        return next((key for key in node if part not in node and str(key) == part), part)
    if isinstance(node, list) and part.isdigit() and int(part) < len(node):
        return int(part)
    parent = override.key[: override.key.rindex(f".{part}")]
    hint = "" if parent in builtin.known_keys() else nearest_key(override.key, builtin.known_keys())
    raise InputError(f"{override.text}: {parent} has no part '{part}'.{hint} Set it whole, as in {parent}=VALUE.")


def typed_keys(overrides: Sequence[Override]) -> list[str]:
    """The keys that `overrides` set, those inside a typed mapping too."""
    return list(flatten({override.key: override.value for override in overrides if not override.removes}))


def check_typed_keys(config: Config, overrides: Sequence[Override], is_atari: Callable[[EnvConfig], bool]) -> None:
    if {"exploration.steps", "exploration.fraction"} <= {each.key for each in overrides if each.value is not None}:
        raise InputError("exploration.steps and exploration.fraction both say when epsilon has fallen. Keep one.")
    for key in typed_keys(overrides):
        if needed := needed_option(config, key, is_atari):
            raise ForeignKey(key, needed)
