"""From a composed config to a typed one, or to one message that names the key, the cause and the fix."""

import difflib
import os
import re
import reprlib
from collections.abc import Collection, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from dqn_runner import migrate
from dqn_runner.config import builtin
from dqn_runner.config.effects import AUTO_STEPS, UNTIMED_EXPLORATION
from dqn_runner.config.keys import GROUPS, flatten, keys_that, nearest_key, within
from dqn_runner.config.properties import Is
from dqn_runner.config.resolving import interpolations, resolve
from dqn_runner.config.schema import FORMAT_VERSION, AgentConfig, Config
from dqn_runner.config.secrets import held_back, released
from dqn_runner.config.tuning import BASE, FAMILIES, TUNERS
from dqn_runner.errors import BadKey, did_you_mean

Settings = TypeVar("Settings", bound=AgentConfig)

_CONDITIONS = ("agent", "network", "optimizer", "exploration", "buffer", "preset")


class ForeignKey(BadKey):
    """A key that belongs to an option that was not chosen."""

    def __init__(self, key: str, needed: str) -> None:
        super().__init__(key, f"{key} only exists with {needed}. Choose that, or leave the key out.")


def validate(config: DictConfig | Mapping[str, Any], own_options: Collection[str] = ()) -> Config:
    """Resolve and check a composed config, or a run's `config.yaml`. `own_options` names the user's own.

    An agent's own keys are left to its class, which is not imported here.
    """
    raw = as_dict(config)
    version = raw.get("format_version", FORMAT_VERSION)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BadKey(
            "format_version",
            f"format_version={version} is newer than this dqn-runner reads ({FORMAT_VERSION}). Upgrade dqn-runner.",
        )
    _check_sections(raw)
    for key in raw.keys() - {*Config.model_fields, *(raw.get("own_keys") or ()), "hydra"}:
        advice = " A key of your own is typed with a +, or used by an interpolation."
        raise _unknown(
            str(key), raw[key], builtin.known_keys(), "" if nearest_key(str(key), builtin.known_keys()) else advice
        )
    chosen = [*own_options, raw["preset"].get("name"), raw["agent"].get("name")]
    tunable = builtin.tunable() | builtin.tuned_keys(flatten({key: raw[key] for key in raw if key != "hydra"}))
    for group in TUNERS:
        if raw.get(group, {}).get("tuned") is not None:
            _check_tuning(f"{group}.tuned", raw[group]["tuned"], tunable, chosen)

    data = released(resolve(held_back(raw, _is_argument), [key for key in raw if key != "hydra"]))
    if isinstance(version, int):
        migrate.config(data, version)
        data["format_version"] = FORMAT_VERSION
    for group in TUNERS:
        data.get(group, {}).pop("tuned", None)
    data["agent"].pop(BASE, None)
    for key, value in flatten(data).items():
        if value == "???":
            example = "env.id=ALE/Seaquest-v5" if "sticky" in data["env"] else "env.id=Taxi-v4"
            example = f"{example}, or add -m to run a suite" if key == "env.id" else f"{key}=VALUE"
            raise BadKey(key, f"{key} has no value. Give one, as in {example}.")
    for *sections, name in (key.split(".") for key in keys_that(Is.PATH)):
        section = data.get(sections[0], {}) if sections else data
        if isinstance(section.get(name), str):
            section[name] = os.path.expanduser(section[name])  # noqa: PTH111 (Path would also normalise the text)

    steps = (exploration := data["exploration"]).pop("auto_steps", 8_000)
    if data["network"].get("layer_norm") == "auto":
        data["network"]["layer_norm"] = exploration.get("name") == "param_noise"
    buffer = data["buffer"]
    single = not any(buffer.get(option) for option in ("her", "learned_her", "recurrent"))
    if buffer.get("cut") == "auto":
        buffer["cut"] = buffer.get("n_step") == "auto" and single and not buffer.get("nstep")
    if buffer.get("n_step") == "auto":
        buffer["n_step"] = 3 if single or buffer.get("nstep") else 1
    if exploration.get("steps") == "auto":
        slower = {} if exploration.get("name") in UNTIMED_EXPLORATION else dict(AUTO_STEPS)
        if not (buffer.get("cut") or buffer.get("n_step") == 1):  # random actions would spoil its returns
            slower.pop("short_steps", None)
        unset = {key: value for key, value in slower.items() if exploration.get(key) is None}
        return validate(_with_exploration(raw, steps=steps, **unset), own_options)

    try:
        result = Config.model_validate(data)
    except ValidationError as error:
        raise explain(error, builtin.known_keys()) from None
    if fraction := result.exploration.fraction:
        steps = max(1, round(fraction * result.total_steps / result.distributed.workers))
        return validate(_with_exploration(raw, steps=steps, **dict.fromkeys([*AUTO_STEPS, "fraction"])), own_options)
    if re.search(
        r"://[^/]*:[^/]*@|^https?://[^/]*@|[?&;](\w*(password|token|secret|key)|pwd)=", result.tracker.uri or "", re.I
    ):
        raise BadKey(
            "tracker.uri",
            "tracker.uri holds a password, and would be saved with the run. Leave it out, and put the address in "
            "MLFLOW_TRACKING_URI, or the password in MLFLOW_TRACKING_PASSWORD.",
        )
    _check_plugins(result)
    _check_eval_env(result)
    return result


def _is_argument(key: str) -> bool:
    """Whether only a user's own code reads it."""
    ours = any(name in builtin.known_keys() for name in (key, key.removeprefix("eval.")))
    return not (ours or within(key, "tags", "network.hidden", "optimizer", "exploration"))


def _with_exploration(raw: dict[str, Any], **values: int | None) -> dict[str, Any]:
    """Still unresolved, so that interpolations of these keys follow them."""
    return {**raw, "exploration": {**raw["exploration"], **values}}


def declare_own_keys(raw: dict[str, Any], added: Collection[str], groups: Collection[str] = ()) -> None:
    """List in `own_keys` the top-level keys that are the user's and no slip.

    They are those that something interpolates, the packages of `groups`, and those in `added` unlike any real key.
    """
    known, own = builtin.known_keys(), list(raw.get("own_keys") or ())
    if not (unknown := [key for key in raw if key not in (*Config.model_fields, *own, "hydra")]):
        return
    used = set(re.findall(r"\$\{(?:[\w.]+:)?\s*\.*(\w+)", " ".join(interpolations(raw))))
    for key in map(str, unknown):
        names = [key, *(flatten(raw[key], f"{key}.") if isinstance(raw.get(key), dict) else ())]
        slip = any(each.endswith(f".{key}") for each in known) or any(
            difflib.get_close_matches(name, known, cutoff=0.8) for name in names
        )
        if key in used or any(within(group.replace("/", "."), key) for group in groups) or (key in added and not slip):
            own.append(key)
    if own:
        raw["own_keys"] = own


def as_dict(config: Mapping[Any, Any]) -> dict[str, Any]:
    """A copy in plain containers, unresolved."""
    raw: Any = OmegaConf.to_container(config) if isinstance(config, DictConfig) else _plain(config)
    return raw


def typed_agent(kind: type[Settings], config: AgentConfig) -> Settings:
    """An agent's section, checked against the settings that its class declares."""
    if isinstance(config, kind):
        return config
    try:
        return kind.model_validate(config.model_dump(by_alias=True, exclude_unset=True))
    except ValidationError as error:
        raise explain(error, [f"agent.{name}" for name in kind.model_fields], "agent.") from None


def explain(error: ValidationError, known: Collection[str], prefix: str = "") -> BadKey:
    """The first fault that pydantic found, in the config's own terms."""
    faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    first = faults[0]
    key = prefix + ".".join(str(part) for part in first["loc"])
    if first["type"] == "extra_forbidden":
        return _unknown(key, first["input"], known)
    if first["type"] == "missing" and key in known:
        return BadKey(key, f"{key} is missing. Give it a value, as in {key}=VALUE.")

    # Below a known key, a location is a list index or a member of a union, and each member reports its own fault.
    key = max((name for name in known if within(key, name)), key=len, default=key)
    demands = [
        "Input should be a whole number"
        if fault["type"] in ("int_type", "int_parsing", "int_from_float")
        else fault["msg"].removeprefix("Value error, ")
        for fault in faults
        if within(prefix + ".".join(map(str, fault["loc"])), key)
        and [fault["input"]] == [first["input"]]  # in a list, NaN equals itself
    ]
    demand = (
        " or ".join(dict.fromkeys(demands)).replace(" or Input should be", " or").replace("Input should", "it should")
    )
    demand = demand.replace("a valid boolean, unable to interpret input", "true or false").replace("a valid ", "a ")
    demand = demand.replace(", unable to parse string as a number", "")
    if key == "device":
        demand = "it should be auto, cpu, cuda, cuda:N or mps"
    elif first["type"] in ("list_type", "tuple_type"):
        demand = f"it should be a list, as in '{key}=[{first['input']}]'"
    elif first["type"] == "missing":
        demand = "it needs more entries"
    elif first["type"] == "int_parsing_size":
        demand = "it is too large"
    elif first["type"] in ("model_type", "dict_type"):
        demand = "it should be a mapping of keys to values"
    shown = "null" if first["input"] is None else reprlib.repr(first["input"])
    return BadKey(key, f"{key} cannot take {shown}: {demand}.")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _unknown(key: str, value: Any, known: Collection[str], advice: str = "") -> BadKey:
    if key in known:
        return BadKey(key, f"{key} is written with dots. In YAML, nest its parts in place of the dots.")
    if isinstance(value, dict) and flatten(value):
        key = next(iter(flatten(value, f"{key}.")))
    if within(key, "env") and key.split(".")[1] in GROUPS:
        advice = " In an env's file, other groups' values go under 'tuned:'."
    elif within(key, "env.options", "env.reset", "env.reset_kwargs"):
        return BadKey(key, f"There is no key {key}. The options of the env's reset go under env.reset_options.")
    elif within(key, "env"):
        advice = f" An argument of the env itself goes under env.kwargs.{key.removeprefix('env.')}."
    hint = nearest_key(key, known) + advice
    return BadKey(key, f"There is no key {key}.{hint or ' dqn-run --cfg job lists the keys.'}")


def _check_sections(raw: dict[str, Any]) -> None:
    if not isinstance(raw.get("data", {}), dict):
        raise BadKey("data", f"data should hold keys. Write data.path={raw['data']}.")
    for group in GROUPS:
        if group not in raw and group not in ("tracker", "bonus"):  # version 1 had neither
            raise BadKey(
                group, f"The config has no {group} section. Compose it from overrides, or load a run's config.yaml."
            )
        if not isinstance(raw.get(group, {}), dict):
            raise BadKey(
                group,
                f"{group} should hold keys. Choose an option with 'defaults: [{group}: {raw[group] or 'NAME'}]'.",
            )


def _check_tuning(where: str, tuning: Any, tunable: Collection[str], own_options: Collection[str]) -> None:
    """Refuse a tuned key that nothing would read."""
    if not isinstance(tuning, dict):
        raise BadKey(where, f"{where} should hold keys, laid out like the config.")
    values = dict(tuning)
    if dotted := _dotted(values):
        raise BadKey(where, f"{where} has the key '{dotted}'. In YAML, nest its parts in place of the dots.")
    if isinstance(values.get("when"), dict):
        options = [*own_options, *FAMILIES, *(option for group in _CONDITIONS for option in builtin.options(group))]
        for option, entry in values.pop("when").items():
            key = f"{where}.when.{option}"
            if option not in options:
                hint = did_you_mean(str(option), filter(None, options))
                raise BadKey(key, f"{key}: '{option}' is not an option of {', '.join(_CONDITIONS)}.{hint}")
            _check_tuning(key, entry, tunable, own_options)
    for key in flatten(values):
        if key not in tunable:
            if key in builtin.known_keys() and not within(key, "optimizer"):
                raise BadKey(f"{where}.{key}", f"{where}.{key}: {key} cannot be tuned. Set it directly.")
            hint = nearest_key(key, tunable) or " The keys that can be are marked ${tuned:...} in conf/."
            raise BadKey(f"{where}.{key}", f"{where}.{key}: {key} is not a key that can be tuned.{hint}")


def _dotted(data: dict[Any, Any]) -> str | None:
    for key, value in data.items():
        if found := str(key) if "." in str(key) else isinstance(value, dict) and _dotted(value):
            return found
    return None


def _check_plugins(config: Config) -> None:
    for key in ("network", "optimizer", "exploration", "buffer.sampler"):
        if (section := attrgetter(key)(config)).target is None:
            for name, value in section.arguments.items():
                raise _unknown(f"{key}.{name}", value, builtin.known_keys())
    if config.agent.target is None:
        _check_builtin_agent(config.agent)
    lists = {
        "env.wrappers": config.env.wrappers,
        "env.train_wrappers": config.env.train_wrappers,
        "callbacks": config.callbacks,
    }
    for key, entries in lists.items():
        for index, entry in enumerate(entries):
            if entry.target is None:
                raise BadKey(key, f"Entry {index} of {key} needs a _target_, as in '{key}=[{{_target_: my.Class}}]'.")


def _check_eval_env(config: Config) -> None:
    for name in config.eval.env.keys() & {key.removeprefix("env.") for key in keys_that(Is.TRAINING)}:
        raise BadKey(
            f"eval.env.{name}",
            f"eval.env.{name} cannot differ from env.{name}, or is only read in training. Leave it out.",
        )
    try:
        config.eval_env  # noqa: B018
    except ValidationError as error:
        raise explain(
            error, [f"eval.{key}" for key in builtin.known_keys() if within(key, "env")], "eval.env."
        ) from None


def _check_builtin_agent(agent: AgentConfig) -> None:
    if agent.name not in builtin.options("agent"):
        raise BadKey(
            "agent.name",
            f"agent.name={agent.name} is not a built-in agent.{did_you_mean(agent.name, builtin.options('agent'))} "
            "For your own, name its class in agent._target_.",
        )
    for name, value in agent.arguments.items():
        owners = builtin.owners(key := f"agent.{name}")
        if not owners:
            raise _unknown(key, value, builtin.known_keys())
        if agent.name not in owners:
            raise ForeignKey(key, " or ".join(f"agent={owner}" for owner in owners))
