"""`agent.resets` and `agent.anneal` (Schwarzer et al., 2023), which every agent has."""

from collections.abc import Collection
from typing import Any

from dqn_runner.config.schema import AgentConfig, ResetsConfig


def since_reset(config: ResetsConfig, updates: int) -> int:
    made = updates // config.every if config.every else 0
    return updates - min(made, config.count or made) * config.every


def annealed(config: AgentConfig, n_step: int, updates: int) -> tuple[int, float]:
    """After each reset, n and 1 − γ move from their first values to their last by a constant factor each update."""
    anneal = config.anneal
    share = min(1, since_reset(config.resets, updates) / anneal.updates)
    n = n_step * (min(anneal.n_step, n_step) / n_step) ** share
    return round(n), 1 - (1 - anneal.gamma) ** (1 - share) * (1 - config.gamma) ** share


def shrink_and_perturb(learner: Any, keep: float, modules: Collection[str]) -> None:
    """The encoder and the agent's `modules` keep that share of their weights, and all else starts afresh."""
    kept = ("encoder.", *(f"agent_modules.{name}." for name in modules))
    for network in dict.fromkeys([learner.network, learner.target_network]):
        fresh = dict(learner.fresh_network().named_parameters())
        for name, parameter in network.named_parameters():
            if parameter.requires_grad:
                parameter.lerp_(fresh[name].to(parameter.device), 1 - keep * name.startswith(kept))
    learner.reset_optimizer()
