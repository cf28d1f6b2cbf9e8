"""CVaR DQN: maximises the mean of the worst α share of returns (Stanko and Macek, 2019).

For each action and each level y_i = i/N, the head holds the return's quantile V_i and its CVaR C_i.
"""

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent, Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked, pick
from dqn_runner.config.schema import PositiveShare, Quantiles


class CVaR(Agent):
    class Settings(Agent.Settings):
        alpha: PositiveShare = 1.0
        quantiles: Quantiles = 32

    config: Settings
    capturable = dueling = True
    zero_sum = False  # the opponent's worst returns are its best ones
    adjustable_keys = ("alpha",)
    loss_degrees = (1, 2)
    unused_keys = ("loss",)

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, 2 * self.config.quantiles

    def q_values(self, outputs: Tensor) -> Tensor:
        return at_level(_cvars(outputs), outputs.new_full(outputs.shape[:1], self.config.alpha))

    def draw_attitude(self, rng: np.random.Generator) -> float:
        return 1 - rng.random()  # every level's target needs the actions that are best at the others

    def training_values(self, outputs: Tensor, attitudes: np.ndarray | Tensor) -> Tensor:
        return at_level(_cvars(outputs), torch.as_tensor(attitudes, dtype=outputs.dtype, device=outputs.device))

    def loss(self, batch: Transitions) -> Loss:
        count = self.config.quantiles
        levels = torch.arange(1, count + 1, device=batch.returns.device) / count

        # The best next action for each level apart, then the distribution that has those CVaRs.
        best = masked(_cvars(batch.next_choice), batch.next_mask).argmax(dim=1, keepdim=True)
        tails = levels * _cvars(batch.next_outputs).gather(1, best)[:, 0]
        atoms = count * tails.diff(dim=1, prepend=torch.zeros_like(tails[:, :1]))
        targets = batch.returns[:, None] + batch.discounts[:, None] * atoms

        var, cvar = (half[:, :, None] for half in pick(batch.outputs, batch.actions).chunk(2, dim=1))
        u = targets[:, None, :] - var
        var_loss = ((levels[:, None] - (u < 0).float()) * u).mean(dim=(1, 2))
        cvar_errors = (var + u.clamp(max=0) / levels[:, None]).detach() - cvar
        return var_loss + cvar_errors.square().mean(dim=(1, 2)), cvar_errors.detach().mean(dim=2).abs().mean(dim=1)


def _cvars(outputs: Tensor) -> Tensor:
    return outputs[..., outputs.shape[-1] // 2 :]


def at_level(cvars: Tensor, alpha: Tensor) -> Tensor:
    """`(batch, actions, N)` values at the levels i/N, interpolated at each row's α."""
    count = cvars.shape[-1]
    distance = (alpha[:, None, None] * count).clamp(min=1) - torch.arange(1, count + 1, device=cvars.device)
    return (cvars * (1 - distance.abs()).clamp(min=0)).sum(dim=-1)
