"""Envs of the old `gym` package."""

import gym
import numpy as np
from gym import spaces

BUTTONS = ("attack", "back", "forward", "jump", "left", "right", "sneak", "sprint")


class Navigate(gym.Env):
    """MineRL's spaces and interface. Going forward pays the cosine of the compass's angle."""

    observation_space = spaces.Dict(
        pov=spaces.Box(0, 255, (64, 64, 3), np.uint8),
        compass=spaces.Dict(angle=spaces.Box(-180, 180, ())),
        inventory=spaces.Dict(dirt=spaces.Box(0, 2304, (), np.int32)),
    )
    action_space = spaces.Dict(
        camera=spaces.Box(-180, 180, (2,)), place=spaces.Discrete(2), **{name: spaces.Discrete(2) for name in BUTTONS}
    )

    def seed(self, seed):
        self.rng = np.random.default_rng(seed)

    def observe(self):
        pov = np.full((64, 64, 3), 90, np.uint8)
        return {"pov": pov, "compass": {"angle": np.array(self.angle)}, "inventory": {"dirt": np.array(0)}}

    def reset(self):
        self.angle = self.rng.uniform(-90, 90)
        return self.observe()

    def step(self, action):
        assert action in self.action_space
        self.angle = (self.angle - action["camera"][1] + 180) % 360 - 180
        return self.observe(), action["forward"] * np.cos(np.radians(self.angle)) ** 9, False, {}


class Countdown(gym.Env):
    """The package's last interface, which is Gymnasium's."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(1, 4))
        return self.left, {}

    def step(self, action):
        self.left -= 1
        return self.left, 1.0, self.left == 0, False, {}


class CutOff(Countdown):
    """From between the two: it takes a seed, but returns no info, and four values."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0]

    def step(self, action):
        obs, reward, over, *_ = super().step(action)
        return obs, reward, over, {"TimeLimit.truncated": True} if over else {}


gym.register("Navigate-v0", Navigate, max_episode_steps=10)
gym.register("Countdown-v0", Countdown)
gym.register("CutOff-v0", CutOff)
