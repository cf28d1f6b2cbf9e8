"""CartPole as another lab might have measured it."""

import gymnasium as gym
import numpy as np

SCALE, SHIFT, REWARD = np.array([1000, 0.001, 10_000, 60], np.float32), np.array([5000, 0, -300, 0], np.float32), 1000


class OtherUnits(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float32)

    def reset(self, **options):
        obs, info = self.env.reset(**options)
        return obs * SCALE + SHIFT, info

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs * SCALE + SHIFT, reward * REWARD, *rest
