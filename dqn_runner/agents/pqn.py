"""PQN: Q(λ) on rollouts of many envs, with layer norm in place of a replay and a target (Gallici et al., 2024)."""

import torch
from torch import Tensor

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked
from dqn_runner.config.schema import PositiveCount, Share, Updates


class PQN(DQN):
    class Settings(DQN.Settings):
        lam: Share = 0.65
        epochs: Updates = 4
        minibatches: PositiveCount = 4

    config: Settings
    capturable = True
    adjustable_keys = ("lam", "epochs", "minibatches")
    uses_rollouts = True
    uses_target_network = False

    def rollout_passes(self) -> tuple[int, int]:
        return self.config.epochs, self.config.minibatches

    def rollout_returns(self, steps: Transitions, continues: Tensor) -> Tensor:
        """G_t = r_t + γ(1 − d_t)·(λ·G_{t+1} + (1 − λ)·v_t), with v_t = max_b Q(s_{t+1}, b) and λ = 0 at a cut."""
        v = masked(self.q_values(steps.next_outputs), steps.next_mask).amax(dim=1)
        r, discount, v = (x.view(continues.shape) for x in (steps.returns, steps.discounts, v))
        lam = self.config.lam * continues
        returns = [v[-1]]
        for own, share in zip((r + discount * (1 - lam) * v).flip(0), (discount * lam).flip(0), strict=True):
            returns.append(own.addcmul(share, returns[-1]))
        return torch.stack(returns[:0:-1])

    def target(self, batch: Transitions) -> Tensor:
        return self.squashed(batch.returns)
