"""Users' agents, explorers and samplers, on each of the learner's seams."""

from typing import ClassVar

import numpy as np
import torch
from torch import nn

from dqn_runner.extend import DQN, Explorer, Sampler


class Foreseeing(DQN):
    """On every seam at once."""

    capturable, lookahead = True, 2

    def __init__(self, config):
        super().__init__(config)
        self.gain, self.resets = nn.Parameter(torch.ones(())), 0

    def setup(self, network):
        self.models = [nn.Linear(network.features, network.features)]

    def step_extras(self, rng):
        return {"weights": rng.random(2)}

    def horizon(self, updates):
        return max(1, self.n_step - updates % 3), 0.9 + 0.001 * self.resets

    def after_update(self, learner):
        if learner.updates % 7 == 0:
            self.resets += 1
            for parameter in learner.network.head.parameters():
                parameter.data = parameter.data / 2
            learner.reset_optimizer()

    def loss(self, batch):
        loss, error = super().loss(batch)
        obs = batch.window.obs
        later = {name: x[:, 2] for name, x in obs.items()} if isinstance(obs, dict) else obs[:, 2]
        miss = (self.gain * self.models[0](batch.online_features(batch.obs)) - batch.target_features(later)).square()
        return loss * batch.extras["weights"].sum(1) + miss.mean(1) * batch.window.valid[:, 1], error

    def state_dict(self):
        return {"resets": self.resets}

    def load_state_dict(self, state):
        self.resets = state["resets"]


class Watching(DQN):
    seen: ClassVar = []

    def __init__(self, config, lookahead=0):
        super().__init__(config)
        self.lookahead, self.steps = lookahead, 0

    def step_extras(self, rng):
        self.steps += 1
        return {"number": self.steps}

    def loss(self, batch):
        self.seen.append(batch)
        return super().loss(batch)

    def state_dict(self):
        return self.steps

    def load_state_dict(self, state):
        self.steps = state


class Doubling(DQN):
    def q_values(self, outputs):
        return 2 * super().q_values(outputs)


class Faulty(DQN):
    def __init__(self, config, fault):
        super().__init__(config)
        self.fault = fault

    def horizon(self, updates):
        return (99, 0.9) if self.fault == "horizon" else super().horizon(updates)

    def step_extras(self, rng):
        return {"x": np.zeros(rng.integers(1, 3))} if self.fault == "extras" else {}

    def after_update(self, learner):
        if self.fault == "layer":
            learner.network.head.linear = nn.Linear(8, 3)

    def loss(self, batch):
        if self.fault == "late":
            self.model = nn.Linear(1, 1)
        if self.fault in ("window", "key"):
            _ = batch.window if self.fault == "window" else batch.extras["cost"]
        return super().loss(batch)


class Counting(Explorer):
    """Prefers the actions that it has taken least. It has no `state_dict`."""

    def __init__(self, bonus=1.0, wrong=None):
        self.bonus, self.wrong = bonus, wrong

    def act(self, q_values, mask, step, rng):
        self.counts = getattr(self, "counts", np.ones(q_values.shape[1]))
        scores = q_values + self.bonus * rng.random(q_values.shape) / self.counts
        actions = (scores if mask is None else np.where(mask, scores, -np.inf)).argmax(axis=1)
        np.add.at(self.counts, actions, 1)
        return actions if self.wrong is None else self.wrong

    def metrics(self, step):
        return {"taken": self.counts.sum() - len(self.counts)}


class Ranked(Sampler):
    """Prefers large errors. It has no `state_dict`, and fails if it is told of a row twice or out of turn."""

    def __init__(self, capacity, wrong=False):
        self.capacity, self.wrong, self.errors = capacity, wrong, {}

    def add(self, rows):
        assert not self.errors.keys() & set(rows.tolist())
        assert rows.max() < self.capacity
        self.errors |= dict.fromkeys(rows.tolist(), 1.0)

    def remove(self, rows):
        for row in rows.tolist():
            del self.errors[row]

    def sample(self, size, step, rng):
        shares = np.array([*self.errors.values()]) + 0.1
        rows = rng.choice([*self.errors], size, p=shares / shares.sum())
        return rows + self.wrong * self.capacity, np.linspace(0.5, 1, size)

    def update(self, rows, errors):
        assert self.errors.keys() >= set(rows.tolist())
        self.errors |= dict(zip(rows.tolist(), errors.tolist(), strict=True))
