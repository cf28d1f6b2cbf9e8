"""Weights that version 1 saved, in today's form. They give the values that they gave then."""

from collections.abc import Mapping

import torch
from torch import Tensor

from dqn_runner.networks.scales import NO_KNEE

_AGENTS = "agent_modules."  # version 1 did not save these, and a run may start from another agent's weights


def upgraded(saved: Mapping[str, Tensor], own: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`own` is the state of the network that is to take them."""
    own_parts = {name: tensor for name, tensor in own.items() if name.startswith(_AGENTS)}
    weights = own_parts | {name: each for name, each in saved.items() if name in own or not name.startswith(_AGENTS)}
    if "head.scale.numbers" in own and "head.scale.numbers" not in weights:  # a plain unit, or none
        weights["head.scale.numbers"] = torch.tensor([0.0, float(weights.pop("head.unit", 1.0)), -NO_KNEE, NO_KNEE])
        weights["head.scale.is_set"] = torch.ones(1, dtype=torch.bool)
        weights.pop("head.unit_is_set", None)
    for name in own.keys() - weights.keys():
        if name.startswith("encoder.inputs.") and f"{name.rpartition('.')[0]}.gain" in saved:  # clipped at ±10
            weights[name] = torch.tensor([10.0, 1e-30]) if name.endswith(".curve") else torch.zeros_like(own[name])
    return weights
