"""Whose code a graph may replay."""

from collections.abc import Iterator

from torch import nn

from dqn_runner.base.agent import Agent, as_shipped
from dqn_runner.networks.own import AgentModules
from dqn_runner.system.targets import class_name, is_users

_AGENT_METHODS = ("loss", "target", "bootstrap", "squashed", "soft_value", "atoms", "q_values", "training_values")


def undeclared(agent: Agent, network: nn.Module) -> list[str]:
    """The users' classes that do not say `capturable = True` themselves. A module speaks for those inside it."""
    patched = not is_users(agent) and not as_shipped(agent, _AGENT_METHODS)
    names = [f"a patched {type(agent).__name__}"] if patched else [] if _declares(agent) else [class_name(agent)]
    return [*names, *dict.fromkeys(class_name(each) for each in _outermost(network) if not _declares(each))]


def _declares(part: object) -> bool:
    return vars(part).get("capturable", vars(type(part)).get("capturable")) is True


def _outermost(module: nn.Module) -> Iterator[nn.Module]:
    """An agent speaks for the modules that it keeps."""
    for child in module.children():
        if not isinstance(child, AgentModules):
            yield from [child] if is_users(child) else _outermost(child)
