"""C51: a categorical return distribution on fixed atoms (Bellemare et al., 2017)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import pick
from dqn_runner.config import limits
from dqn_runner.config.schema import Config, Real
from dqn_runner.envs.family import is_atari
from dqn_runner.errors import InputError


class C51(DQN):
    class Settings(DQN.Settings):
        atoms: Annotated[int, Field(ge=2, le=limits.ATOMS)] = 51
        v_min: Real = -10.0
        v_max: Real = 10.0

    config: Settings
    capturable = True
    unused_keys = ("loss", "squash")

    def check_config(self, config: Config) -> None:
        low, high = self.config.v_min, self.config.v_max
        if low >= high:
            raise InputError(f"agent.v_min={low} must be below agent.v_max={high}.")
        # That preset leaves a game's rewards unclipped, and counts on squashing them.
        unclipped = config.preset.name == "r2d2" and is_atari(config.env) and not config.env.clip_rewards
        if unclipped and (low, high) == (-10, 10) and not config.resume:
            raise InputError(
                "preset=r2d2 leaves Atari's rewards unclipped, and the support of agent=c51, from -10 to 10, cannot "
                "hold them. Set agent.v_min and agent.v_max for the game, set env.clip_rewards=true, or use agent=qr."
            )

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, self.config.atoms

    def atoms(self, device: torch.device) -> Tensor:
        return torch.linspace(self.config.v_min, self.config.v_max, self.config.atoms, device=device)

    def q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(dim=-1) * self.atoms(outputs.device)).sum(dim=-1)

    def loss(self, batch: Transitions) -> Loss:
        atoms = self.atoms(batch.returns.device)
        moved = batch.returns[:, None] + batch.discounts[:, None] * atoms
        target = project(moved, self.bootstrap(batch).softmax(dim=-1), self.config.v_min, self.config.v_max)
        cross_entropy = -(target * pick(batch.outputs, batch.actions).log_softmax(dim=-1)).sum(dim=-1)
        return cross_entropy, cross_entropy.detach()


def project(values: Tensor, probabilities: Tensor, v_min: float, v_max: float) -> Tensor:
    """Share the probability at each value between its two neighbours among evenly spaced atoms."""
    last = values.shape[1] - 1
    place = ((values - v_min) * (last / (v_max - v_min))).clamp(0, last)
    below = place.long().clamp(0, last - 1)
    upward = probabilities * (place - below)
    return torch.zeros_like(upward).scatter_add_(1, below, probabilities - upward).scatter_add_(1, below + 1, upward)
