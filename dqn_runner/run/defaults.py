"""Defaults that follow from what a config names: its agent's class, and the run that it starts from."""

from collections.abc import Collection
from typing import Any

from dqn_runner.config import builtin
from dqn_runner.config.keys import within
from dqn_runner.config.merging import merge_into
from dqn_runner.config.schema import AgentConfig, Config
from dqn_runner.config.tuning import BASE
from dqn_runner.learning.methods import (
    agent_class,
    builtin_class,
    constructor_arguments,
    make_agent,
    nearest_option,
    user_class,
)


def derive_from_parent(agent: dict[str, Any], target: str) -> None:
    """Give a subclass of a built-in agent that option's keys and tuning, unless another option was chosen."""
    kind, name = user_class(target), agent.get("name")
    option = nearest_option(kind)
    if option is None or (name != "dqn" and name in builtin.options("agent")):
        return
    if name == "dqn":
        for key, value in builtin.declared("agent", "dqn").items():
            if agent.get(key) == value:
                del agent[key]
    arguments, _ = constructor_arguments(kind)
    own_defaults = {key for key, argument in arguments.items() if argument.default is not argument.empty}
    for parent in kind.__mro__[: kind.__mro__.index(builtin_class(option))]:
        own_defaults |= vars(vars(parent).get("Settings", object)).get("__annotations__", {}).keys()
    own_defaults -= AgentConfig.model_fields.keys()
    parents = {key: value for key, value in builtin.declared("agent", option).items() if key not in own_defaults}
    merge_into(parents, {**agent, BASE: option})
    agent.update(parents)


def keep_network(data: dict[str, Any], config: Config, saved: Config, chosen: Collection[str]) -> None:
    """Make the network that `saved` had, except where the keys or groups in `chosen` say otherwise.

    `config` is what `data` comes to without that.
    """
    kept: dict[str, dict[str, Any]] = {
        "env": {"frame_stack": saved.env.frame_stack, "read_as": saved.env.read_as, "float64": saved.env.float64},
        "network": {},
        "agent": {},
    }
    if "network" not in chosen or (config.network.name, config.network.target) == (
        saved.network.name,
        saved.network.target,
    ):
        kept["network"] = saved.network.plain() | saved.to_dict()["network"]
        if "network._target_" in chosen and config.network.target != saved.network.target:
            kept["network"] = {
                key: value for key, value in kept["network"].items() if key not in saved.network.arguments
            }
    if (config.agent.target or config.agent.name) == (saved.agent.target or saved.agent.name):
        kind, then = agent_class(saved.agent), make_agent(saved.agent).config
        own = kind.Settings.model_fields.keys() - AgentConfig.model_fields.keys() - set(kind.adjustable_keys)
        kept["agent"] = {key: value for key in own if type(value := getattr(then, key)) is int}  # its head's sizes
        ends: dict[str, Any] = {
            key: saved.agent.arguments[key] for key in ("v_min", "v_max") if key in saved.agent.arguments
        }
        if "auto" in (*ends.values(), *map(config.agent.arguments.get, ends)):  # a found support is in the weights
            kept["agent"] |= ends
    for group, values in kept.items():
        data[group] |= {
            key: value for key, value in values.items() if not any(within(each, f"{group}.{key}") for each in chosen)
        }
