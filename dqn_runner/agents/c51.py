"""C51: a categorical return distribution on fixed atoms (Bellemare et al., 2017)."""

from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss, declared
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import pick
from dqn_runner.config import limits
from dqn_runner.config.schema import AgentConfig, Config, Real
from dqn_runner.errors import InputError

PAPERS_SUPPORT = {"v_min": -10.0, "v_max": 10.0}


class C51(DQN):
    class Settings(DQN.Settings):
        atoms: Annotated[int, Field(ge=2, le=limits.ATOMS)] = 51
        v_min: Real | Literal["auto"] = -10.0
        v_max: Real | Literal["auto"] = 10.0

    config: Any
    capturable = dueling = True
    unused_keys = ("loss", "squash")
    takes_any_atoms = True  # they need not be evenly spaced
    support: Any = None  # the head's, if it `finds_support`

    def __init__(self, config: AgentConfig) -> None:
        """For a class that may count on even atoms, `auto` is the paper's range."""
        super().__init__(config)
        unset = {key: end for key, end in PAPERS_SUPPORT.items() if getattr(self.config, key) == "auto"}
        self.finds_support = len(unset) == 2 and declared(self, "takes_any_atoms")
        if not self.finds_support:
            self.config = self.config.model_copy(update=unset)

    def check_config(self, config: Config) -> None:
        if not self.finds_support and self.config.v_min >= self.config.v_max:
            raise InputError(f"agent.v_min={self.config.v_min} must be below agent.v_max={self.config.v_max}.")

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, self.config.atoms

    def atoms(self, device: torch.device) -> Tensor:
        if self.finds_support:
            return self.support.atoms
        return torch.linspace(self.config.v_min, self.config.v_max, self.config.atoms, device=device)

    def q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(dim=-1) * self.atoms(outputs.device)).sum(dim=-1)

    def loss(self, batch: Transitions) -> Loss:
        atoms = self.atoms(batch.returns.device)
        moved = batch.returns[:, None] + batch.discounts[:, None] * atoms
        target = project(moved, self.bootstrap(batch).softmax(dim=-1), atoms)
        cross_entropy = -(target * pick(batch.outputs, batch.actions).log_softmax(dim=-1)).sum(dim=-1)
        return cross_entropy, cross_entropy.detach()


def project(values: Tensor, probabilities: Tensor, atoms: Tensor) -> Tensor:
    """Share the probability at each value between its two neighbours among the atoms, which keeps the mean."""
    below = (torch.bucketize(values, atoms) - 1).clamp(0, len(atoms) - 2)  # on CUDA, torch.compile fails on a slice
    upward = probabilities * ((values - atoms[below]) / atoms.diff().clamp(min=1e-30)[below]).clamp(0, 1)
    return torch.zeros_like(upward).scatter_add_(1, below, probabilities - upward).scatter_add_(1, below + 1, upward)
