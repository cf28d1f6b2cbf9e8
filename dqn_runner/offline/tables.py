"""From a table of decisions to episodes."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from dqn_runner.config.schema import Config, DataConfig
from dqn_runner.envs.codec import Codec
from dqn_runner.envs.rows import CATEGORIES, NUMBERS, Columns, place_of
from dqn_runner.envs.spec import ACTION_MASK, Frame, Spec
from dqn_runner.errors import InputError, did_you_mean, printable
from dqn_runner.offline.cells import Table
from dqn_runner.offline.logs import Logs, mixed
from dqn_runner.replay.windows import LAST, NO_BOOTSTRAP

ROLES = ("action", "reward", "episode", "time", "terminated", "truncated", "propensity", "allowed")
_OUTCOMES = ("action", "reward", "terminated", "truncated", "propensity")  # not known before the decision
_SEE = "List the columns that the policy sees in data.observations."


def read_table(table: Table, config: Config, spec: Spec | None, say: Callable[[str], None]) -> Logs:
    """`spec` is that of an env or of a trained policy, which the table must then fit."""
    reader = _Reader(table, config.data, Columns.of(spec) if spec and spec.columns else None)
    columns, frames, actions = reader.decisions()
    if spec is None:
        spec = columns.spec(config.env.frame_stack)
    elif not spec.columns:
        frames, actions = reader.as_in_env(spec, columns, frames, actions)
    rewards, propensities = reader.rewards(), reader.propensities()
    order, last, terminal, keys = reader.episodes(frames, actions, rewards)
    say(f"{table.path}: {len(table):,} rows. Its columns are read as:")
    for name in table.names:
        say(printable(f"  {name}: {'; '.join(reader.read_as.get(name, ['not used']))}"))
    if reader.is_one_step:
        say("It has no episodes, so each row is a decision by itself.")

    # A terminal step gets a stand-in for what it led to. A cut-off episode's last row is what the step before led to.
    rows = np.repeat(order, 1 + terminal)
    ends = np.cumsum(1 + terminal)[last] - 1
    flags = np.zeros(len(rows), np.uint8)
    flags[ends], flags[ends[terminal[last]] - 1] = LAST, NO_BOOTSTRAP
    frames = {field.name: frames[field.name][rows] for field in spec.fields}
    chances = None if propensities is None else propensities[rows]
    return Logs(spec, frames, actions[rows], rewards[rows], flags, chances, keys).evened(~terminal[last])


class _Reader:
    def __init__(self, table: Table, config: DataConfig, known: Columns | None) -> None:
        self._table, self._config, self._known = table, config, known
        self.read_as: dict[str, list[str]] = {}
        self._roles: dict[str, str] = {}
        named = {getattr(config, role) for role in ROLES}
        for role in ROLES:
            name = getattr(config, role)
            if name or role in ("action", "reward") or (role in table.names and role not in named):
                self._roles[role] = self._found(name or role, f"data.{role}")
            elif alike := [each for each in table.names if each.lower() == role and each not in named]:
                self._roles[role] = alike[0]
        if len(set(self._roles.values())) < len(self._roles):
            raise InputError(f"Two keys of data name the same column, among {self._roles}. Give each its own.")
        self.is_one_step = not {"episode", "terminated", "truncated"} & self._roles.keys()

    def _found(self, name: str, key: str) -> str:
        if name not in (names := self._table.names):
            hint = did_you_mean(name, names) or f" Its line of names has: {', '.join(names[:40])}."
            raise InputError(
                printable(f"{self._table.path} has no column '{name}'.{hint} Name the right one in {key}.")
            )
        return name

    def _note(self, name: str, reading: str) -> None:
        self.read_as.setdefault(name, []).append(reading)

    def _observed(self) -> list[str]:
        table, config, roles = self._table, self._config, self._roles
        others = [name for name in table.names if name not in (*roles.values(), *table.unnamed)]
        wanted = [*self._known.numbers, *self._known.categories] if self._known else config.observations or others
        names = [self._found(name, "data.observations") for name in dict.fromkeys(wanted)]
        for role in _OUTCOMES:
            if roles.get(role) in names:
                raise InputError(f"The policy cannot see '{roles[role]}', as that is data.{role}. {_SEE}")
        for name in set(config.categories) - set(names):
            raise InputError(f"data.categories has '{name}', which the policy does not see.{did_you_mean(name, names)}")
        if not config.observations and (
            later := [name for name in names if re.sub("^next[_ ]", "", name) in set(names) - {name}]
        ):
            raise InputError(f"{table.path}: '{later[0]}' seems to be known only after the decision. {_SEE}")
        if not names:
            raise InputError(f"{table.path} has no column left for the policy to see. Add one, if only a constant.")
        return names

    def decisions(self) -> tuple[Columns, Frame, np.ndarray]:
        """What was seen, and what was chosen."""
        table, known, names = self._table, self._known, self._observed()
        labelled = self._config.categories
        numeric = known.numbers if known else [n for n in names if n not in labelled and table.holds_numbers(n)]
        numbers = np.empty((len(table), len(numeric)))
        codes, categories = np.empty((len(table), len(names) - len(numeric)), np.int32), {}
        for i, name in enumerate(numeric):
            numbers[:, i] = values = table.numbers(name, " If these are labels, list the column in data.categories.")
            self._note(name, f"seen, as a number from {values.min():.6g} to {values.max():.6g}")
        for i, name in enumerate(name for name in names if name not in numeric):
            labels, codes[:, i] = table.labels(name, advice=_SEE)
            if known:
                labels, codes[:, i] = (
                    known.categories[name],
                    self._among(name, labels, codes[:, i], known.categories[name]),
                )
            categories[name] = labels
            self._note(name, f"seen, as {_listed(labels, 'categories')}")

        labels, actions = table.labels(name := self._roles["action"], advice="Group them into fewer actions.")
        table.require(name, np.array([bool(each) for each in labels])[actions], "Give every row an action.")
        choices = known.actions if known else _spelled(labels)
        if len(choices) < 2:
            raise InputError(f"{table.path}: '{name}' is always {choices[0]}, so there is no choice to learn.")
        self._note(name, f"the action, {_listed(choices, 'choices')}")
        columns = known or Columns(numeric, categories, choices, self._roles.get("allowed"))
        frames: Frame = {NUMBERS: numbers, CATEGORIES: codes}
        actions = self._among(name, labels, actions, choices)
        if name := self._roles.get("allowed", ""):
            if not columns.allowed:
                raise InputError(f"The policy was trained with every action allowed. Leave the column '{name}' out.")
            labels, sets = table.labels(name, 100_000, "Give fewer distinct sets of actions.")
            frames[ACTION_MASK] = masks = np.array([columns.mask(each) for each in labels])[sets]
            table.require(name, masks[np.arange(len(masks)), actions], "List the row's action there too, as in a|b.")
            self._note(name, "the actions allowed")
        elif columns.allowed:
            self._found(columns.allowed, "data.allowed")
        return columns, frames, actions

    def _among(self, name: str, labels: list[str], codes: np.ndarray, known: list[Any]) -> np.ndarray:
        places = np.array([-1 if (at := place_of(each, known)) is None else at for each in labels], np.int32)[codes]
        self._table.require(name, places >= 0, "The policy was not trained on that. Leave such episodes out.")
        return places

    def as_in_env(self, spec: Spec, columns: Columns, frames: Frame, actions: np.ndarray) -> tuple[Frame, np.ndarray]:
        """The numbers, in their columns' order, are the env's observation."""
        table, field, numbers = self._table, spec.inputs[0], frames[NUMBERS]
        if len(spec.inputs) > 1 or columns.categories or numbers.shape[1:] != field.shape or field.kind == "text":
            raise InputError(
                f"{table.path} shows {', '.join([*columns.numbers, *columns.categories])}, but the env observes "
                f"{', '.join(f'{each.name} {each.shape}' for each in spec.inputs)}. Give a column of numbers for each "
                "entry of one vector, in its order, in data.observations. Or use traces, or env=logs."
            )
        numbers = numbers - np.array(field.starts or 0)
        for i, name in enumerate(columns.numbers):
            right = np.isclose(numbers[:, i].astype(field.dtype), numbers[:, i], atol=1e-30)
            right &= (numbers[:, i] >= 0) & (numbers[:, i] < field.sizes[i]) if field.sizes else True
            table.require(name, right, "The env never observes that.")
        try:
            places = np.array([Codec(spec).action_index(float(each)) for each in columns.actions], np.int32)
        except ValueError as error:
            raise InputError(f"{table.path}: '{self._roles['action']}' does not fit the env: {error}.") from None
        masks = np.full((len(actions), spec.num_actions), ACTION_MASK not in frames)
        if ACTION_MASK in frames:
            if not spec.field(ACTION_MASK):
                raise InputError(f"{table.path} lists the actions allowed. Set env.action_mask=true.")
            masks[:, places] = frames[ACTION_MASK]
        return {field.name: numbers.astype(field.dtype), ACTION_MASK: masks}, places[actions]

    def rewards(self) -> np.ndarray:
        values = self._table.numbers(name := self._roles["reward"])
        self._note(name, f"the reward, from {values.min():.6g} to {values.max():.6g}")
        return values

    def propensities(self) -> np.ndarray | None:
        if not (name := self._roles.get("propensity")):
            return None
        values = self._table.numbers(name)
        advice = "Give the chance that the logged action had, above 0 and at most 1."
        self._table.require(name, (values > 0) & (values <= 1 + 1e-6), advice)
        self._note(name, f"the logged action's chance, from {values.min():.3g} to {values.max():.3g}")
        return values

    def _flags(self, role: str, meaning: str) -> np.ndarray:
        if not (name := self._roles.get(role)):
            return np.zeros(len(self._table), bool)
        values = self._table.flags(name)
        self._note(name, f"{meaning}, in {values.sum():,} rows")
        return values

    def episodes(self, frames: Frame, actions: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, ...]:
        """The rows in order; in that order, which end an episode and which are terminal; and each episode's key."""
        table, roles, count = self._table, self._roles, len(self._table)
        if self.is_one_step:
            return _one_by_one(frames, actions, rewards)
        terminal = self._flags("terminated", "a true end")
        ended = terminal | self._flags("truncated", "a cut-off")
        keys = table.hashes(roles["episode"]) if "episode" in roles else np.zeros(count, np.uint64)
        order = self._in_time(keys) if "time" in roles else np.argsort(keys, kind="stable")
        keys, ended, terminal = keys[order], ended[order], terminal[order]
        last = np.r_[keys[1:] != keys[:-1], True]
        if "episode" not in roles:
            last |= ended
            return order, last, terminal, mixed(keys[last], np.arange(last.sum()))
        if (early := np.flatnonzero(ended & ~last)).size:
            advice = f"But its episode goes on, at {table.place(order[early[0] + 1])}. Mark an episode's last row only"
            role = "terminated" if terminal[early[0]] else "truncated"
            table.refuse(roles[role], order[early[0]], advice + ", and name data.time" * ("time" not in roles) + ".")
        self._note(roles["episode"], "the episode" + ", whose rows are in the file's order" * ("time" not in roles))
        return order, last, terminal, keys[last]

    def _in_time(self, keys: np.ndarray) -> np.ndarray:
        table, name = self._table, self._roles["time"]
        (kind, times), *others = table.times(name).items()
        order = np.lexsort((times, keys))
        same = (keys[order[1:]] == keys[order[:-1]]) & (np.diff(times[order]) == 0)
        if same.any():
            first, second = order[same.argmax() :][:2]
            advice = "Give each row of an episode its own time" if "episode" in self._roles else "Name data.episode"
            table.refuse(name, second, f"So it is at {table.place(first)}, in the same episode. {advice}.")
        for _, other in others:
            if (differs := np.lexsort((other, keys)) != order).any():
                table.refuse(name, order[differs.argmax()], "Day and month could be either. Write it as 2024-03-31.")
        self._note(name, f"the time, as {kind}")
        return order


def _one_by_one(frames: Frame, actions: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, ...]:
    """A row's key comes from what it holds, so that the file's order changes nothing. Copies are numbered."""
    keys = mixed(np.zeros(len(actions), np.uint64), actions)
    for column in (column for values in frames.values() for column in values.T):
        keys = mixed(keys, column.astype(float).view(np.uint64))
    order = np.lexsort((rewards, keys))
    keys, every = keys[order], np.ones(len(order), bool)
    return order, every, every, mixed(keys, np.arange(len(keys)) - np.searchsorted(keys, keys))


def _spelled(labels: list[str]) -> list[Any]:
    """Numbers are given back as numbers, unless that would lose a leading zero."""
    if not all(re.fullmatch(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d\d?)?", each) for each in labels):
        return labels
    numbers = sorted({float(each) for each in labels})
    return [int(each) for each in numbers] if all(each.is_integer() for each in numbers) else numbers


def _listed(values: list[Any], noun: str) -> str:
    return f"{len(values):,} {noun} ({', '.join(str(each)[:24] for each in values[:6])}{', …' * (len(values) > 6)})"
