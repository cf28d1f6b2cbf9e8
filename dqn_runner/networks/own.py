"""The modules and parameters that an agent keeps on itself, as a part of the network.

There they are moved to the device, trained, saved and merged across workers like any others.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import nn

from dqn_runner.base.agent import Agent
from dqn_runner.networks.frozen import frozen_parts


class AgentModules(nn.Module):
    def __init__(self, parts: Mapping[str, nn.Module | nn.Parameter]) -> None:
        super().__init__()
        for name, part in parts.items():
            setattr(self, f"_{name}" if hasattr(self, name) or name == "frozen" else name, part)
        self.frozen = [each for child in self.children() for each in frozen_parts(child)]


def held_apart(agent: Agent, network: nn.Module) -> dict[str, nn.Module | nn.Parameter]:
    """Those that are not in the network, by attribute. A list or a dict of them counts too."""
    inside = {id(each) for each in (*network.modules(), *network.parameters())}
    found = (each for name, value in vars(agent).items() for each in _parts(name, value))
    return {name: part for name, part in found if id(part) not in inside}


def _parts(name: str, value: Any) -> Iterator[tuple[str, nn.Module | nn.Parameter]]:
    if isinstance(value, nn.Parameter) or (isinstance(value, nn.Module) and value.state_dict()):
        yield name, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _parts(f"{name}_{key}".replace(".", "_"), item)
