"""Settling the `auto`s that depend on the agent and the env. The result is what is built, and what is saved.

Those that depend on the machine (`device`, `threads`, `compile`, `amp`, `overlap`, `buffer.device`) stay, so that
a run can move. Its summary says what they came to.
"""

from typing import Any

from dqn_runner.base.agent import Agent, declared, defined_in
from dqn_runner.config.schema import Config
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError


def resolve(config: Config, spec: Spec, agent: Agent) -> Config:
    network = config.network
    has_vectors = any(field.kind == "vector" for field in spec.inputs)
    found = {
        "dueling": declared(agent, "dueling") and not agent.samples_actions,
        "scale_values": bool(declared(agent, "loss_degrees")),
        # A user's encoder gets the numbers that it was written for.
        "normalize": has_vectors and not (network.rescale or network.target),
    }
    settled: dict[str, Any] = {key: value for key, value in found.items() if getattr(network, key) == "auto"}
    if network.dueling == "v1":  # its `auto` stood aside for any `q_values` of a user's
        settled["dueling"] = found["dueling"] and defined_in(agent, "q_values").__module__.startswith("dqn_runner.")
    if config.buffer.recurrent and not network.core:
        settled["core"] = "lstm"
    noted = config.settled | {f"network.{key}": value for key, value in settled.items()}
    settings, has_images = config.agent, any(field.kind == "image" for field in spec.inputs)
    if settings.augment == "auto":
        noted["agent.augment"] = "shift" if has_images else "none"
        settings = settings.model_copy(update={"augment": noted["agent.augment"]})
    if settings.augment == "shift" and not has_images:
        raise InputError(
            f"agent.augment=shift moves images, and {config.env.id} observes none. Set agent.augment=none."
        )
    return config.model_copy(
        update={"network": network.model_copy(update=settled), "agent": settings, "settled": noted}
    )
