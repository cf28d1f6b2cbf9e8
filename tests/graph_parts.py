"""Users' classes that say that a CUDA graph may replay them, truly or not."""

import random

import numpy as np
import torch
from torch import nn

from dqn_runner.extend import DQN


class Pure(DQN):
    """It has a schedule, noise and metrics, all in the ways that a graph allows."""

    capturable = True

    def loss(self, batch):
        loss, error = super().loss(batch)
        noise = self.random_stream.uniform(len(loss), device=loss.device)
        return loss * (0.5 + noise) * (1 + batch.step / 100), error, {"noise": noise.mean(), "constant": 2.0}


class Heir(Pure):
    pass


class Dropping(nn.Module):
    capturable = True

    def __init__(self, shape):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(shape[0], 6), nn.BatchNorm1d(6), nn.Dropout(0.3))

    def forward(self, x):
        return self.layers(x)


class Scaled(DQN):
    """Each subclass has one fault, in the number that its loss is multiplied by."""

    def loss(self, batch):
        loss, error = super().loss(batch)
        return loss * self.factor(loss), error


class Counting(Scaled):
    """So slowly that no comparison of a few updates would show it."""

    capturable = True
    calls = 0

    def factor(self, loss):
        self.calls += 1
        return 1 + self.calls // 10


class CountingElsewhere(Scaled):
    capturable = True

    def __init__(self, config):
        super().__init__(config)
        self.count = iter(range(1, 10**9))

    def factor(self, loss):
        return next(self.count)


class Moving(Scaled):
    """It makes a new tensor where it should write to the old one."""

    capturable = True
    mean = 1.0

    def factor(self, loss):
        self.mean = 0.5 * self.mean + 0.5 * loss.detach().mean()
        return 1 / self.mean


class Waiting(Scaled):
    capturable = True

    def factor(self, loss):
        return 2 if loss.mean() > 0.5 else 1


class Copying(Scaled):
    capturable = True

    def factor(self, loss):
        return torch.tensor([2.0], device=loss.device)


class DrawingOnTheHost(Scaled):
    capturable = True

    def factor(self, loss):
        return 5 if random.random() < 0.1 or np.random.random() < 0.1 else 1


class DrawingFromTheRng(Scaled):
    capturable = True

    def factor(self, loss):
        return 5 if self.random_stream.rng.random() < 0.1 else 1


class FailingInCapture(Scaled):
    """As an operation would that only a capture refuses."""

    capturable = True

    def factor(self, loss):
        return 1 + 0 * float(loss.detach().sum()) if torch.cuda.is_current_stream_capturing() else 1
