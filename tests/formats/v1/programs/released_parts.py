"""Classes written against version 1, most of them straight from its docs. They must keep working as they are."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from dqn_runner.extend import A2C, C51, DQN, QR, Agent, CVaR, masked, pick


class Encoder(nn.Module):
    def __init__(self, shape, width=64):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(shape[0], width), nn.Tanh())

    def forward(self, x):
        return self.layers(x)


class SoftDQN(DQN):
    def __init__(self, config, temperature=0.1):
        super().__init__(config)
        self.temperature = temperature

    def target(self, batch):
        values = masked(self.q_values(batch.next_outputs) / self.temperature, batch.next_mask)
        return batch.returns + batch.discounts * self.temperature * values.logsumexp(dim=1)


class Scaled(DQN):
    def loss(self, batch):
        return super().loss(batch._replace(returns=batch.returns / 2))


class Ensemble(Agent):
    """From nothing: it follows one member for each training episode."""

    class Settings(Agent.Settings):  # CHANGELOG.md has this step
        atoms: int = 51
        quantiles: int = 32
        kappa: float = 1.0

    def head_shape(self, num_actions):
        return num_actions, self.config.atoms + self.config.quantiles

    def q_values(self, outputs):
        return outputs.mean(dim=-1)

    def draw_attitude(self, rng):
        return float(rng.integers(self.config.atoms))

    def training_values(self, outputs, attitudes):
        return outputs[torch.arange(len(outputs)), :, torch.as_tensor(attitudes).long()]

    def loss(self, batch):
        target = batch.returns[:, None] + batch.discounts[:, None] * batch.next_outputs.amax(dim=1)
        errors = target - pick(batch.outputs, batch.actions)
        return self.config.kappa * errors.square().mean(dim=1), errors.detach().mean(dim=1)


class Reinforce(Agent):
    def __init__(self, config):
        super().__init__(config)
        self.on_policy = True

    def head_shape(self, num_actions):
        return num_actions, 1

    def q_values(self, outputs):
        return outputs[..., 0]

    def loss(self, batch):
        return -pick(batch.outputs.log_softmax(dim=1), batch.actions)[:, 0] * batch.returns, batch.returns


class Doubled:
    """Every built-in loss is a pair."""

    def loss(self, batch):
        losses, errors = super().loss(batch)
        return 2 * losses, errors


class DoubledC51(Doubled, C51):
    pass


class DoubledQR(Doubled, QR):
    pass


class DoubledCVaR(Doubled, CVaR):
    pass


class DoubledA2C(Doubled, A2C):
    pass


class FadingBonus(gym.RewardWrapper):
    def __init__(self, env, bonus):
        super().__init__(env)
        self.bonus = bonus

    def reward(self, reward):
        self.bonus *= 0.9999
        return reward + self.bonus

    def state_dict(self):
        return {"bonus": self.bonus}

    def load_state_dict(self, state):
        self.bonus = state["bonus"]


class Signs(gym.Env):
    """Walk to the end of a row that the mission names. With `shape`, it shows a table or pictures in place of that."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=None, dtype="float32"):
        self.shape, self.dtype = shape and tuple(shape), dtype
        parts = {"place": spaces.Discrete(5), "mission": spaces.Text(8)}
        high = 255 if dtype == "uint8" else 9
        self.observation_space = spaces.Box(0, high, self.shape, np.dtype(dtype)) if shape else spaces.Dict(parts)

    def observe(self):
        if self.shape:
            return np.full(self.shape, self.place + 5 * (self.mission == "go right"), self.dtype)
        return {"place": self.place, "mission": self.mission}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.mission = 2, ("go left", "go right")[self.np_random.integers(2)]
        return self.observe(), {}

    def step(self, action):
        self.place += 1 if action else -1
        done = {0: "go left", 4: "go right"}.get(self.place)
        info = {"is_success": done == self.mission, "hindsight_mission": None if done == self.mission else done}
        return self.observe(), float(done == self.mission), done is not None, False, info


gym.register("Signs-v0", Signs, max_episode_steps=8)
