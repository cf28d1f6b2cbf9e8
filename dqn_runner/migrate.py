"""What earlier releases stored, in today's form. A run goes on as it began, and a policy keeps its values."""

from collections.abc import Mapping
from typing import Any

# What a config of version 1 means by a key that it lacks, where that is not today's default.
_MISSING = {"env": {"read_as": "v1", "check_bounds": False, "float64": False}}
# Built-in agents ignored each other's keys.
_AGENT_KEYS = {
    **{"atoms": ("c51",), "v_min": ("c51",), "v_max": ("c51",), "quantiles": ("qr", "cvar", "iqn")},
    **{"kappa": ("qr", "iqn"), "alpha": ("cvar", "munchausen"), "squash": ("dqn", "munchausen", "pqn")},
    **dict.fromkeys(("entropy", "value_weight", "reward_scale"), ("a2c",)),
}
_AGENTS_MODULES = "agent_modules."
_NO_KNEE = 1e30


def config(data: dict[str, Any], version: Any) -> None:
    """In place."""
    if version != 1:
        return
    for group, values in _MISSING.items():
        data[group] = values | data[group]
    data.setdefault("overlap", False)
    agent, network = data["agent"], data["network"]
    for key, owners in _AGENT_KEYS.items():
        if not agent.get("_target_") and agent.get("name") not in owners:
            agent.pop(key, None)
    if data["env"].get("action_mask") is True:
        data["env"]["action_mask"] = "combinations"
    if network.get("dueling") == "auto" and agent.get("_target_"):
        network["dueling"] = "v1"
    if network.get("scale_values") is True:  # it stood aside where it could not apply
        network["scale_values"] = "auto"
    if data["exploration"].get("name") == "param_noise":
        network["layer_norm"] = True


def weights(saved: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    """`own` is the state of the network that is to take them.

    An agent's own modules were not saved. Those of another agent, which a run may start from, are left out.
    """
    found = {name: tensor for name, tensor in own.items() if name.startswith(_AGENTS_MODULES)}
    found |= {name: tensor for name, tensor in saved.items() if name in own or not name.startswith(_AGENTS_MODULES)}
    if (numbers := "head.scale.numbers") in own and numbers not in found:  # it had a plain unit, or none
        found[numbers] = own[numbers].new_tensor(
            [0.0, float(found.pop("head.unit", 1.0)), -_NO_KNEE, _NO_KNEE, _NO_KNEE]
        )
        found["head.scale.is_set"] = own["head.scale.is_set"].new_ones(1)
        found.pop("head.unit_is_set", None)
    for name in own.keys() - found.keys():
        if name.startswith("encoder.inputs.") and f"{name.rpartition('.')[0]}.gain" in saved:  # clipped at ±10
            found[name] = own[name].new_tensor([10.0, 1e-30]) if name.endswith(".curve") else 0 * own[name]
    return found


def loop(state: Mapping[str, Any]) -> dict[str, Any]:
    """A checkpoint's state of one loop."""
    learner: dict[str, Any] = {"own_sums": {}, "awaited": [], "priorities": []} | dict.fromkeys(
        ("units", "agent", "chosen")
    )
    learner |= state["learner"]
    learner["priorities"] = learner.get("overlap", {}).get("priorities") or learner["priorities"]
    learner["actor"] = {"explorer": None} | learner["actor"]
    learner["optimizer"] = {"reset_at": 0} | learner["optimizer"]
    return {"health": None, "streams": {}, **state, "learner": learner}
