"""Envs for the tests of evaluation and videos. Name one as `watched_envs:Painter-v0`."""

import os

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Painter(gym.Env):
    """Pays a random amount. Its picture has odd sides and brightens each step, and drawing it uses up randomness."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, length=5, noisy=False, broken=False):
        self.render_mode, self.length, self.noisy, self.broken = render_mode, length, noisy, broken
        self.observation_space = spaces.Box(0, 1, (2,))
        self.action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.np_random.random(2, np.float32), {"action_mask": [1, 1, 0]}

    def step(self, action):
        self.t += 1
        if self.noisy:
            print("from Python")
            os.write(1, b"from C\n")
        info = {"action_mask": [1, 1, 0], "is_success": self.t >= 3}
        return self.np_random.random(2, np.float32), self.np_random.random(), self.t == self.length, False, info

    def render(self):
        if self.broken:
            return None
        self.np_random.random()
        return np.full((201, 333, 3), (40 * self.t % 256, 0, 200), np.uint8)


gym.register("Painter-v0", Painter)
