"""Grouping runs into settings.

On one task, the resolved config says whether two runs are the same setting. It cannot say so across tasks, since each
env brings its own tuning. So each run gets a label, which is what the user typed to set it apart, and labels carry a
setting from one task to the next.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from dqn_runner.analysis.configs import GROUPS, setting_values
from dqn_runner.analysis.runs import Run
from dqn_runner.config import builtin
from dqn_runner.config.schema import Config
from dqn_runner.errors import printable

Label = frozenset[tuple[str, str]]
_Key = TypeVar("_Key", bound=Hashable)

# Runs that were told to use different algorithms are different settings, even if no task has both.
_ALGORITHM = {"preset", "agent", "buffer"}
_PLACE = {group: place for place, group in enumerate(GROUPS)}


@dataclass(frozen=True, eq=False)
class Setting:
    overrides: tuple[str, ...]
    """What sets it apart from the others, as `key=value`."""
    runs: tuple[Run, ...]
    label: str | None = None
    """The user's own name for it."""

    @property
    def name(self) -> str:
        return self.label or " ".join(self.overrides) or "baseline"


class _Member:
    """A run while it is being grouped."""

    def __init__(self, run: Run, timing: bool) -> None:
        self.run = run
        self.values = setting_values(run.config, timing=timing)
        # One env id can be reached through several env files; only what they resolve to matters.
        self.identity = frozenset(item for item in self.values.items() if item[0] != "env")
        self.values |= _own_options(run)
        sections = tuple(f"{key}." for key in run.typed if key not in GROUPS)
        self.typed = {key for key in self.values if key in run.typed or key.startswith(sections)} - {"env"}
        self.label: Label = frozenset()

    def add_to_label(self, keys: Iterable[str]) -> None:
        """A key that is null, and that nobody typed, only says what the run lacks."""
        known = (key for key in keys if key in self.values)
        self.label |= {(key, self.values[key]) for key in known if key in self.typed or self.values[key] != "null"}


def _own_options(run: Run) -> dict[str, str]:
    """Typed choices of the user's own files, which a config may not name: `agent=mine`, `experiment=a`."""
    found = {}
    for key, value in run.typed.items():
        if key in GROUPS and key != "env":
            if not {each.strip(" '\"") for each in value.strip("[]").split(",")} <= {*builtin.options(key)}:
                found[key] = value
        elif not ("." in key or key in run.config or key in Config.model_fields or key.startswith("hydra/")):
            found[key] = value
    return {printable(key): printable(value) for key, value in found.items() if value and not value.startswith("{")}


class _Group:
    """Members that are one setting, and the labels they came under."""

    def __init__(self, members: list[_Member]) -> None:
        self.members = members
        self.identities = {member.run.task: member.identity for member in members}
        self.common = frozenset.intersection(*self.identities.values())
        self.label = self._fullest_label()

    def matches(self, other: "_Group") -> bool:
        """Is `other` this setting in other words, as when a default is spelt out?"""
        if tasks := self.identities.keys() & other.identities.keys():
            return all(self.identities[task] == other.identities[task] for task in tasks)
        return self.label <= other.common and other.label <= self.common

    def _fullest_label(self) -> Label:
        labels = {member.label for member in self.members}
        return max(labels, key=lambda label: (label <= self.common, len(label), sorted(label)))


def group_settings(runs: Sequence[Run], *, timing: bool = False) -> tuple[list[Setting], tuple[str, ...]]:
    """The settings among `runs`, and the typed overrides that all of them share."""
    members = [_Member(run, timing) for run in runs]
    tasks = _split(members, lambda member: member.run.task)
    axes = set().union(*map(_differing, tasks), _differing(members) & _ALGORITHM)
    for member in members:
        member.add_to_label(member.typed & axes)
    for alike in _split(members, lambda member: (member.run.task, member.label)):
        _label_untyped_differences(alike)

    groups: list[_Group] = []
    for group in sorted(map(_Group, _split(members, lambda member: member.label)), key=lambda g: -len(g.identities)):
        place = next((place for place, known in enumerate(groups) if known.matches(group)), None)
        if place is None:
            groups.append(group)
        else:
            groups[place] = _Group(groups[place].members + group.members)

    settings = [Setting(_overrides(group.label), tuple(member.run for member in group.members)) for group in groups]
    typed = set().union(*(member.typed for member in members))
    shared = (item for item in frozenset.intersection(*(group.common for group in groups)) if item[0] in typed)
    return sorted(settings, key=lambda setting: setting.overrides), _overrides(shared)


def _label_untyped_differences(members: list[_Member]) -> None:
    """Tell apart runs that differ in ways nobody typed (an edited file, say), by a group choice if one explains it."""
    if len({member.identity for member in members}) == 1:
        return
    differing = _differing(members)
    keys = [group for group in GROUPS if group in differing][:1] or differing
    for member in members:
        member.add_to_label(keys)
    for alike in _split(members, lambda member: tuple(member.values.get(key) for key in keys)):
        _label_untyped_differences(alike)


def _differing(members: list[_Member]) -> set[str]:
    first = members[0].values.items()
    return {key for member in members for key, _ in member.values.items() ^ first}


def _split(members: list[_Member], key: Callable[[_Member], _Key]) -> list[list[_Member]]:
    parts = defaultdict(list)
    for member in members:
        parts[key(member)].append(member)
    return list(parts.values())


def _overrides(items: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    ordered = sorted(items, key=lambda item: (_PLACE.get(item[0], len(GROUPS)), item))
    return tuple(f"{key}={value}" for key, value in ordered)
