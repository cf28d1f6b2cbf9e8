"""SPR: C51 that also learns to predict its own representation of later steps (Schwarzer et al., 2021).

With resets, annealed returns and a larger network it is BBF (Schwarzer et al., 2023): see `preset=bbf`.
"""

from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from dqn_runner.agents.c51 import C51
from dqn_runner.base.agent import Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.layers import renormalized
from dqn_runner.config.schema import Config, NonNegative, PositiveCount
from dqn_runner.errors import InputError


class SPR(C51):
    class Settings(C51.Settings):
        jumps: Annotated[PositiveCount, Field(le=100)] = 5
        spr_weight: NonNegative = 5.0

    capturable = takes_any_atoms = True
    adjustable_keys = ("spr_weight",)
    shrunk_modules = ("transition",)

    @property
    def lookahead(self) -> int:  # type: ignore[override]
        return self.config.jumps

    def check_config(self, config: Config) -> None:
        super().check_config(config)
        if not config.network.hidden:
            raise InputError("agent=spr projects through the first layer of network.hidden. Give it one.")

    def setup(self, network: Any) -> None:
        self.transition = Transition(network.latent_shape, network.num_actions)
        self.predictor = nn.Linear(width := network.dense[0].out_features, width)

    def loss(self, batch: Transitions) -> Loss:
        """Priorities follow the Q-loss alone."""
        (loss, error), window, latents = super().loss(batch)[:2], batch.window, [batch.latent]
        for actions in window.actions.unbind(dim=1):
            latents.append(self.transition(latents[-1], actions))
        guesses = self.predictor(batch.online_projection(torch.stack(latents[1:], dim=1)))
        later = window.obs
        later = {name: _flat(x) for name, x in later.items()} if isinstance(later, dict) else _flat(later)
        targets = batch.target_projection(batch.target_latent(later))
        miss = prediction_loss(guesses, targets.view_as(guesses), window.valid)
        # The deviation of unit vectors across the batch: 0 if all steps look alike, and at most 1.
        spread = functional.normalize(targets, dim=1).var(dim=0, correction=0).sum().sqrt()
        return loss + self.config.spr_weight * miss, error, {"spr_loss": miss.mean(), "spr_spread": spread}


def _flat(obs: Tensor) -> Tensor:
    return obs[:, 1:].flatten(0, 1)


def prediction_loss(guesses: Tensor, targets: Tensor, valid: Tensor) -> Tensor:
    """(1/K)·Σ_k valid_k·‖p_k/‖p_k‖ − t_k/‖t_k‖‖², from `(batch, K, width)`."""
    distances = (functional.normalize(guesses, dim=2) - functional.normalize(targets, dim=2)).square().sum(dim=2)
    return (distances * valid).mean(dim=1)


class Transition(nn.Module):
    """The next latent, by two convolutions over this one and a plane for each action."""

    def __init__(self, shape: tuple[int, int, int], num_actions: int) -> None:
        super().__init__()
        self.shape, self.num_actions, channels, kernel = shape, num_actions, shape[2], 3 if shape[0] > 1 else 1
        first, second = (nn.Conv2d(channels + more, channels, kernel, padding="same") for more in (num_actions, 0))
        self.layers = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())

    def forward(self, latent: Tensor, actions: Tensor) -> Tensor:
        chosen = (actions[:, None] == torch.arange(self.num_actions, device=actions.device)).float()
        planes = chosen[:, None, None].expand(-1, *self.shape[:2], -1)
        maps = torch.cat([latent.float().view(-1, *self.shape), planes], dim=3)
        return renormalized(self.layers(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1))
