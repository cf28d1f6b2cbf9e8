"""From features to `(batch, actions, width)` outputs."""

import torch
from torch import Tensor, nn

from dqn_runner.agents.c51 import C51
from dqn_runner.base.agent import Agent, declared, has_hook
from dqn_runner.base.layers import Streams
from dqn_runner.config.schema import NetworkConfig
from dqn_runner.errors import InputError
from dqn_runner.networks.frozen import frozen_parts
from dqn_runner.networks.layers import Linear
from dqn_runner.networks.scales import Support, ValueScale
from dqn_runner.networks.size import Budget
from dqn_runner.system.targets import class_name


class Head(nn.Module):
    """With `dueling`, Q = V + A - mean(A); V is one more row after the actions'."""

    def __init__(self, dueling: bool) -> None:
        super().__init__()
        self.dueling = dueling
        self.scale: ValueScale | None = None
        self.support: Support | None = None

    def rows(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        outputs = self.rows(features)
        if self.dueling:
            advantage, value = outputs.split([outputs.shape[1] - 1, 1], dim=1)
            outputs = advantage + (value - advantage.mean(dim=1, keepdim=True))
        return self.scale(outputs) if self.scale is not None and self.scale.degrees else outputs


class LinearHead(Head):
    def __init__(self, inputs: int, rows: int, width: int, linear: Linear, dueling: bool) -> None:
        super().__init__(dueling)
        self.shape = rows + dueling, width
        self.linear = linear(inputs, (rows + dueling) * width)

    def rows(self, features: Tensor) -> Tensor:
        return self.linear(features).view(-1, *self.shape)


class OwnHead(Head):
    """What an agent's `build_head` gave."""

    def __init__(self, module: nn.Module, dueling: bool) -> None:
        super().__init__(dueling)
        self.module, self.frozen = module, list(frozen_parts(module))

    def rows(self, features: Tensor) -> Tensor:
        return self.module(features)


def make_head(
    agent: Agent, features: int, num_actions: int, linear: Linear, budget: Budget, config: NetworkConfig
) -> Head:
    agent.dueling_streams = config.dueling_streams
    budget.spend(2 * config.dueling_streams * features)
    if config.dueling_streams and not config.dueling:
        raise InputError("network.dueling_streams separates the two parts of a dueling head. Set network.dueling=true.")
    head = _plain_head(agent, features, num_actions, linear, budget, bool(config.dueling))
    if config.dueling_streams and not any(isinstance(each, Streams) for each in head.modules()):
        raise InputError(f"The head of {class_name(agent)} has no separate streams. Set network.dueling_streams=0.")
    if isinstance(agent, C51) and agent.finds_support:
        head.scale = ValueScale(())
        head.support = agent.support = Support(agent.config.atoms)
    elif config.scale_values and (degrees := declared(agent, "loss_degrees")):
        head.scale = ValueScale(degrees)
    return head


def _plain_head(agent: Agent, features: int, num_actions: int, linear: Linear, budget: Budget, dueling: bool) -> Head:
    name, shape = class_name(agent), agent.head_shape(num_actions)
    if not (isinstance(shape, tuple | list) and len(shape) == 2 and min(shape) > 0):
        raise InputError(f"{name}.head_shape returned {shape!r}. It must be two counts, as in (num_actions, 1).")
    rows, width = shape
    if not (has_hook(agent, "build_head") or agent.dueling_streams):
        return LinearHead(features, rows, width, budget.watching(linear), dueling)

    module = agent.build_head(features, num_actions + dueling)
    if not isinstance(module, nn.Module):
        raise InputError(f"{name}.build_head returned {type(module).__name__}. It must return a torch.nn.Module.")
    head = OwnHead(module, dueling)
    if linear is not nn.Linear:
        _replace_dense_layers(head, linear)
    try:
        with torch.enable_grad():
            found = tuple(head.eval().rows(torch.zeros(2, features)).shape)
    except Exception as error:
        raise InputError(
            f"The head of {name} fails on features of (batch, {features}): {type(error).__name__}: {error}"
        ) from error
    if found != (wanted := (2, rows + dueling, width)):
        extra = " With network.dueling, build_head is asked for one more action, and must give one more row." * dueling
        raise InputError(f"The head of {name} gives {found} for a batch of 2, but head_shape asks for {wanted}.{extra}")
    return head


def _replace_dense_layers(head: nn.Module, linear: Linear) -> None:
    """The new layers keep the weights that the head gave the old ones."""
    for parent in list(head.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Linear:
                replacement = linear(layer.in_features, layer.out_features)
                replacement.weight, replacement.bias = layer.weight, layer.bias
                setattr(parent, name, replacement)
