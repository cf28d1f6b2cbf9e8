"""Envs for the training tests. Name one as `toy_envs:Corridor-v0`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def registered(cls):
    gym.register(f"{cls.__name__}-v0", f"{__name__}:{cls.__name__}")
    return cls


@registered
class Corridor(gym.Env):
    """Four cells. Leaving on the right pays 1 and ends it; the left wall pays 0.15. Cut off after 2 steps."""

    observation_space = spaces.Discrete(4)
    action_space = spaces.Discrete(2)

    @staticmethod
    def move(cell, action):
        after = cell + (1 if action else -1)
        return min(max(after, 0), 3), {-1: 0.15, 4: 1.0}.get(after, 0.0), after == 4

    @classmethod
    def true_values(cls, gamma):
        q = np.zeros((4, 2))
        for _ in range(200):
            for cell, action in np.ndindex(q.shape):
                after, reward, ended = cls.move(cell, action)
                q[cell, action] = reward + (0 if ended else gamma * q[after].max())
        return q

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.t = int(self.np_random.integers(4)), 0
        return self.cell, {}

    def step(self, action):
        self.cell, reward, ended = self.move(self.cell, action)
        self.t += 1
        return self.cell, reward, ended, self.t == 2, {}


@registered
class Uneven(gym.Env):
    """Observes (its length, 100 * episode + t) and pays 1 a step. Each new one takes the next of `LENGTHS`."""

    LENGTHS = iter(())
    observation_space = spaces.Box(0, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.length, self.episode = None, -1

    def observe(self):
        return np.array([self.length, 100 * self.episode + self.t], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.length, self.episode, self.t = self.length or next(self.LENGTHS), self.episode + 1, 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        return self.observe(), 1.0, False, self.t == self.length, {}


@registered
class Everything(gym.Env):
    """Random screens, masks, and goals or missions, so that every option applies. It refuses a masked action."""

    action_space = spaces.Discrete(3)

    def __init__(self, goals=False):
        parts = {"screen": spaces.Box(0, 255, (36, 36, 1), np.uint8), "action_mask": spaces.MultiBinary(3)}
        aims = ("observation", "achieved_goal", "desired_goal")
        parts |= dict.fromkeys(aims, spaces.MultiBinary(2)) if goals else {"mission": spaces.Text(8)}
        self.observation_space = spaces.Dict(parts)

    def compute_reward(self, achieved, desired, info):
        return (achieved == desired).all(axis=-1) - 1.0

    def observe(self):
        rng = self.np_random
        self.mask, place = rng.permutation([0, 1, rng.integers(2)]).astype(np.int8), rng.integers(2, size=2, dtype="i1")
        parts = {
            "screen": rng.integers(256, size=(36, 36, 1), dtype=np.uint8),
            "action_mask": self.mask,
            "observation": place,
            "achieved_goal": place,
            "desired_goal": self.goal,
            "mission": "ab"[self.goal[0]],
        }
        return {name: parts[name] for name in self.observation_space}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal, self.t = self.np_random.integers(2, size=2, dtype=np.int8), 0
        return self.observe(), {}

    def step(self, action):
        assert self.mask[action], "a masked action reached the env"
        self.t += 1
        ended = self.np_random.random() < 0.2
        obs = self.observe()
        reward = self.compute_reward(obs["achieved_goal"], self.goal, {}) if "desired_goal" in obs else action - 1.0
        return obs, reward, ended, self.t == 6, {"hindsight_mission": "c"}


@registered
class Screens(gym.Env):
    """A bright dot that moves over a dark screen."""

    observation_space = spaces.Box(0, 255, (40, 40), np.uint8)
    action_space = spaces.Discrete(2)

    def observe(self):
        screen = np.zeros((40, 40), np.uint8)
        screen[tuple(self.np_random.integers(36, size=2))] = 255
        return screen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), float(action), self.np_random.random() < 0.1, False, {}


@registered
class Stuck(gym.Env):
    """Pays `pay` for the action that the observation names. A `blind` one does not show it."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, pay=1.0, unit=1.0, blind=False):
        self.pay, self.unit = pay, 0 if blind else unit

    def observe(self):
        self.wanted = int(self.np_random.integers(2))
        return np.array([self.wanted, self.np_random.random()], np.float32) * np.float32(self.unit)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t, reward = self.t + 1, self.pay * (action == self.wanted)
        return self.observe(), float(reward), self.t == 10, False, {}
