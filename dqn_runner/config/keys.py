"""Dotted keys: those in a nested mapping, and those that the schema knows."""

import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from dqn_runner.config.properties import Is, ReadBy
from dqn_runner.config.schema import Config
from dqn_runner.errors import did_you_mean

GROUPS = ("env", "network", "buffer", "optimizer", "exploration", "agent", "bonus", "preset", "distributed", "tracker")
OUR_GROUPS = (*GROUPS, "hydra/launcher", "hydra/sweeper", "hydra/sweeper/sampler")  # each always has a choice
COMBINING = ("buffer", "tracker")  # those that take a list of options

# What Stable-Baselines3 and CleanRL call our keys.
_ELSEWHERE = {
    **{"learning_rate": "optimizer.lr", "buffer_size": "buffer.capacity", "gradient_steps": "agent.updates"},
    **{"total_timesteps": "total_steps", "n_envs": "num_envs", "net_arch": "network.hidden", "env_id": "env.id"},
    **{"tau": "agent.target_tau", "n_steps": "buffer.n_step", "exploration_fraction": "exploration.fraction"},
    **dict.fromkeys(("train_freq", "train_frequency"), "agent.train_every"),
    **dict.fromkeys(("target_update_interval", "target_network_frequency"), "agent.target_every"),
    **dict.fromkeys(("exploration_initial_eps", "start_e"), "exploration.start"),
    **dict.fromkeys(("exploration_final_eps", "end_e"), "exploration.end"),
}


def flatten(data: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of `data` by dotted key. Lists are leaves; an empty mapping has none."""
    leaves: dict[str, Any] = {}
    for name, value in data.items():
        if isinstance(value, Mapping):
            leaves.update(flatten(value, f"{prefix}{name}."))
        else:
            leaves[f"{prefix}{name}"] = value
    return leaves


def within(key: str, *sections: str) -> bool:
    """Whether `key` is one of `sections`, or lies below one."""
    return any(key == section or key.startswith(f"{section}.") for section in sections)


@functools.cache
def schema_keys() -> dict[str, FieldInfo]:
    """Every key and section of the config."""
    return dict(_fields(Config, ""))


def _fields(model: type[BaseModel], prefix: str) -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        yield (key := prefix + (field.alias or name)), field
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from _fields(field.annotation, f"{key}.")


@functools.cache
def keys_that(quality: Is) -> tuple[str, ...]:
    return tuple(key for key, field in schema_keys().items() if quality in field.metadata)


def unread_keys(buffer_options: Collection[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each with the options that would read it."""
    readers = (
        (key, each) for key, field in schema_keys().items() for each in field.metadata if isinstance(each, ReadBy)
    )
    return ((key, each.options) for key, each in readers if not set(each.options) & set(buffer_options))


def nearest_key(key: str, known: Iterable[str]) -> str:
    """Like `did_you_mean`, but a right name in the wrong section (`agent.lr`), or another tool's, is nearest."""
    known = list(known)
    name = key.rpartition(".")[2]
    namesakes = [other for other in known if other.rpartition(".")[2] == name or other == _ELSEWHERE.get(name)]
    namesakes.sort(key=lambda other: (other.count("."), (*GROUPS, group := other.split(".")[0]).index(group), other))
    if namesakes:
        return f" Did you mean {' or '.join(namesakes[:3])}?"
    return did_you_mean(key, known)
