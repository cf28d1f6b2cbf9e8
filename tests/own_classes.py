"""What a researcher might write, to be named by `_target_`."""

import random

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from dqn_runner.extend import DQN, Agent, pick


class Regularised(nn.Sequential):
    def __init__(self, shape, width):
        super().__init__(nn.Linear(shape[0], width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(0.3))


class Jittery(DQN):
    """Draws from every process-wide stream."""

    def __init__(self, config, jitter):
        super().__init__(config)
        self.jitter = jitter

    def target(self, batch):
        return super().target(batch) + self.jitter * (random.random() + np.random.rand() + torch.rand(()))


class Constant(Agent):
    """Learns that every action is worth `value`."""

    def __init__(self, config, value):
        super().__init__(config)
        self.value = value

    def head_shape(self, num_actions):
        return num_actions, 2

    def q_values(self, outputs):
        return outputs.sum(dim=-1)

    def loss(self, batch):
        errors = self.value - pick(batch.outputs, batch.actions).sum(dim=-1)
        return errors.square(), errors


class Poisoned(DQN):
    """From its update number `at`, its loss is NaN; with `gradient` off, the weights stay sound."""

    def __init__(self, config, at, gradient):
        super().__init__(config)
        self.left, self.gradient = at, gradient

    def loss(self, batch):
        losses, errors = super().loss(batch)
        self.left -= 1
        if self.left <= 0:
            losses = losses * torch.nan if self.gradient else losses + torch.nan
        return losses, errors


class Fading(gym.RewardWrapper):
    """Its state outlives episodes."""

    def __init__(self, env, rate):
        super().__init__(env)
        self.rate, self.scale = rate, 1.0

    def reward(self, reward):
        self.scale *= self.rate
        return reward * self.scale


class Grabbing(gym.ActionWrapper):
    """In Fetch, whatever is ahead is picked up, so that random play soon has successes."""

    def action(self, action):
        grid = self.unwrapped
        ahead = grid.grid.get(*grid.front_pos)
        return 3 if ahead is not None and ahead.can_pickup() else action


class Plain(nn.Linear):
    def __init__(self, shape):
        super().__init__(shape[0], 5)


class Glance(nn.Module):
    """The first 64 numbers of any observation."""

    def __init__(self, shape):
        super().__init__()

    def forward(self, x):
        return x.flatten(1)[:, :64].float()


class Pretrained(nn.Module):
    """A frozen backbone, under a batch norm that trains. All of it is handed over in eval mode."""

    def __init__(self, shape):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(shape[0], 8), nn.BatchNorm1d(8)).requires_grad_(False)
        self.backbone[1].running_mean.fill_(0.25)
        self.top = nn.BatchNorm1d(8)
        self.eval()

    def forward(self, x):
        return self.top(self.backbone(x))


class PretrainedKept(Pretrained):
    """It says so only in `train`."""

    def __init__(self, shape):
        super().__init__(shape)
        nn.Module.train(self)

    def train(self, mode=True):
        super().train(mode)
        self.backbone.eval()
        return self
