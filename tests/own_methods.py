"""Agents and callbacks as researchers might write them, some with mistakes."""

import os
import random

import numpy as np
import torch
from torch import nn

from dqn_runner.base.squashing import squash
from dqn_runner.extend import C51, DQN, QR, Agent, Callback, PositiveCount


class Probe(DQN):
    """Hands each batch to `look`, which a test sets."""

    look = None

    def loss(self, batch):
        return type(self).look(self, batch) or super().loss(batch)


class Named(DQN):
    def __init__(self, config, alpha=None, kappa=None, entropy=None, quantiles=None, atoms=None, gamma=0.5):
        super().__init__(config)
        self.got = alpha, kappa, entropy, quantiles, atoms, gamma


class Passing(Named):
    def __init__(self, config, **others):
        super().__init__(config, **others)


class WideQR(QR):
    def __init__(self, config, kappa=2.0):
        super().__init__(config)
        self.kappa = kappa


class MyC51(C51):
    pass


class Plain(DQN):
    def target(self, batch):
        return batch.returns + batch.discounts * self.q_values(batch.next_outputs).amax(dim=1)


class Squashing(Plain):
    def target(self, batch):
        return squash(super().target(batch))


class Inheriting(DQN):
    def target(self, batch):
        return super().target(batch) + 0


class Mixing(DQN):
    def target(self, batch):
        return batch.returns + batch.discounts * batch.next_outputs.amax(dim=(1, 2))


class AuxiliaryHead(nn.Module):
    def __init__(self, features, actions):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(features), nn.Dropout(0.2), nn.Linear(features, actions, bias=False))
        self.reward = nn.Linear(4, 1)

    def forward(self, features):
        return self.layers(features)[..., None]


class Auxiliary(DQN):
    class Settings(DQN.Settings):
        weight: PositiveCount = 1

    adjustable_keys = ("weight",)

    def build_head(self, features, num_actions):
        self.head = AuxiliaryHead(features, num_actions)
        return self.head

    def loss(self, batch):
        loss, error = super().loss(batch)
        miss = (self.head.reward(batch.obs)[:, 0] - batch.returns).square()
        return loss + self.config.weight * miss, error, {"miss": miss.mean(), "at": batch.step}


class Lacking(Agent):
    def head_shape(self, num_actions):
        return num_actions, 1


class FlatHead(DQN):
    def build_head(self, features, num_actions):
        return nn.Linear(features, num_actions)


class NarrowHead(DQN):
    def build_head(self, features, num_actions):
        return nn.Linear(features + 1, num_actions)


class WideValues(DQN):
    def q_values(self, outputs):
        return outputs


class FailsLate(DQN):
    def loss(self, batch):
        if batch.step > 60 and "OWN_METHODS_BROKEN" in os.environ:
            raise KeyError("typo")
        return super().loss(batch)


class Tally(Callback):
    """Logs a running sum, and draws from every process-wide stream."""

    def __init__(self, stop_after=None):
        self.stop_after, self.episodes, self.total, self.events = stop_after, 0, torch.zeros(()), []

    def on_start(self, run):
        self.events.append(("start", run.step, self.episodes))

    def on_metrics(self, run, metrics):
        if run.step > 60 and "OWN_METHODS_BROKEN" in os.environ:
            raise KeyError("typo")
        self.events.append(metrics)
        self.total += random.random() + np.random.rand() + torch.rand(()) + float(run.policy().q_values([0] * 4)[0])
        self.episodes += "episode_return" in metrics
        run.log({"tally": self.total})
        if self.episodes == self.stop_after:
            run.stop()

    def on_end(self, run, summary):
        self.events.append(("end", summary["status"]))
        (run.folder / "tally.txt").write_text(str(self.episodes))

    def state_dict(self):
        return {"episodes": self.episodes, "total": self.total}

    def load_state_dict(self, state):
        self.episodes, self.total = state["episodes"], state["total"]


class Shifted(DQN):
    """Changes a method that the loss calls, and not the loss itself."""

    def bootstrap(self, batch):
        return super().bootstrap(batch) + batch.target_outputs.mean(dim=1) + 1


class Consistent(DQN):
    """Has a gradient through both `outputs` and `online_network`, and changes the outputs in place."""

    def loss(self, batch):
        batch.outputs.mul_(2)
        loss, error = super().loss(batch)
        return loss + (batch.online_network(batch.obs + 0.1) - batch.outputs).square().mean(dim=(1, 2)), error


class Stretched(C51):
    def atoms(self, device):
        return super().atoms(device) ** 3 / 100


class Counting(DQN):
    calls = 0

    def loss(self, batch):
        self.calls += 1
        return *super().loss(batch), {"calls": self.calls}
