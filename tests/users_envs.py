"""Envs and wrappers of the kinds that users bring. Name one as `users_envs:Wage-v0`."""

import ctypes
import signal
import sys
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def registered(cls):
    gym.register(f"{cls.__name__}-v0", f"{__name__}:{cls.__name__}")
    return cls


@registered
class Wage(gym.Env):
    """Five steps at a wage that it takes out of `terms`. `form` says how it returns that."""

    observation_space = spaces.Box(0, 5, (1,), np.float32)
    action_space = spaces.Discrete(2)
    steps_taken = 0

    def __init__(self, terms=None, form="float", size: tuple[int, int] = (1, 1)):
        assert isinstance(size, tuple)
        self.wage, self.form = (terms or {}).pop("wage", 10), form

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        Wage.steps_taken += 1
        wage = {"array": np.array([self.wage]), "pair": np.array([1.0, 2.0])}.get(self.form, self.wage)
        obs, over = np.full(1, self.t, np.float32), self.t == 5
        return (obs, wage, over, {}) if self.form == "old" else (obs, wage, over, False, {"odd": float("nan")})


@registered
class Licensed(Wage):
    holders: ClassVar[list] = []

    def __init__(self):
        if self.holders:
            raise OSError("the licence is in use")
        self.holders.append(self)
        super().__init__()

    def close(self):
        if self in self.holders:
            self.holders.remove(self)


@registered
class Troubled(Wage):
    """At its 50th step it exits, crashes, or asks the run to stop and then hangs."""

    def __init__(self, trouble):
        super().__init__()
        self.trouble, self.count = trouble, 0

    def step(self, action):
        self.count += 1
        if self.count == 50:
            if self.trouble == "exit":
                sys.exit(0)
            if self.trouble == "crash":
                ctypes.string_at(0)
            signal.raise_signal(signal.SIGTERM)
            if self.trouble == "hang_in_c":
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
                ctypes.CDLL(None).sleep(300)
            time.sleep(300)
        return super().step(action)


def _table(bit):
    table = np.zeros((50, 40), np.float32)
    table[-1, -1] = 2 * bit - 1
    return table


SIGNS = {
    "pressure": (spaces.Box(-np.inf, np.inf, (1,)), lambda bit: np.array([1008 + 10 * bit], np.float32)),
    "tiny": (spaces.Box(-np.inf, np.inf, (2,)), lambda bit: np.array([3, 1e-9 * bit], np.float32)),
    "table": (spaces.Box(-np.inf, np.inf, (50, 40)), _table),
    "camera": (spaces.Box(0, 255, (84, 84, 3), np.uint8), lambda bit: np.full((84, 84, 3), 50 + 150 * bit, np.uint8)),
    "dimmed": (spaces.Box(0, 255, (12, 12, 1), np.uint8), lambda bit: np.full((12, 12, 1), 0.2 + 0.6 * bit, "f")),
    "overflowing": (spaces.Box(0, 255, (2,), np.uint8), lambda bit: np.array([300, bit])),
    "unscaled": (spaces.Box(0, 1, (8, 8)), lambda bit: np.full((8, 8), 200 + bit, np.float32)),
    "overshooting": (spaces.Box(0, 1, (1,)), lambda bit: np.array([1.2 * bit], np.float32)),
    "fraction": (spaces.Discrete(3), lambda bit: bit + 0.5),
    "unknown_code": (spaces.Box(0, 4, (6, 6), np.uint8), lambda bit: np.full((6, 6), 7, np.uint8)),
    "dim_codes": (spaces.Box(0, 255, (6, 6), np.uint8), lambda bit: np.full((6, 6), 1 + bit, np.uint8)),
    "huge": (spaces.Discrete(10**9), lambda bit: bit),
}


@registered
class Guess(gym.Env):
    """One step, which pays 1 for naming the bit that one of `SIGNS` shows."""

    action_space = spaces.Discrete(2)

    def __init__(self, sign):
        self.observation_space, self.show = SIGNS[sign]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        return self.show(self.bit), {}

    def step(self, action):
        return self.show(self.bit), float(action == self.bit), True, False, {}


@registered
class Still(gym.Env):
    """Always observes `value`, in `space`, and tells what action it got."""

    def __init__(self, space=None, value=0, actions=None):
        self.observation_space, self.value = space or spaces.Discrete(2), value
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.value, {"action_mask": [1, 0, 1, 1]}

    def step(self, action):
        assert action in self.action_space
        return self.value, 0.0, False, False, {"action": action, "action_mask": [1, 0, 1, 1]}


@registered
class Maze(gym.Env):
    """Like Gymnasium-Robotics' mazes: `compute_terminated` takes one goal, and `info` says `success`."""

    box = spaces.Box(0, 1, (1,), np.float64)
    observation_space = spaces.Dict(observation=box, achieved_goal=box, desired_goal=box)
    action_space = spaces.Discrete(2)

    def __init__(self, toll=0):
        self.toll = toll

    def compute_reward(self, achieved, desired, info):
        return (np.linalg.norm(achieved - desired, axis=-1) < 0.5) - 1.0 - info.get("toll", 0)

    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.5)

    def view(self, place):
        return {"observation": np.full(1, place), "achieved_goal": np.full(1, place), "desired_goal": np.ones(1)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.view(0.0), {}

    def step(self, action):
        obs, info = self.view(float(action)), {"success": action == 1, "toll": self.toll * action}
        return obs, self.compute_reward(obs["achieved_goal"], obs["desired_goal"], info), action == 1, action == 0, info


class Fivefold(gym.RewardWrapper):
    def reward(self, reward):
        return 5 * reward

    def compute_reward(self, *arguments):
        return 5 * self.unwrapped.compute_reward(*arguments)


class Centre(gym.ObservationWrapper):
    """Takes off a running mean, which it saves together with the episode's own clock."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.mean, self.count, self.clock = 0.0, 0, 0

    def reset(self, **options):
        self.clock = -1
        return super().reset(**options)

    def observation(self, obs):
        self.count, self.clock = self.count + 1, self.clock + 1
        self.mean += (float(obs[0]) - self.mean) / self.count
        return np.array([obs[0] - self.mean, self.clock], np.float32)

    def state_dict(self):
        return {"mean": self.mean, "count": self.count, "clock": self.clock}

    def load_state_dict(self, state):
        vars(self).update(state)


class Halving(gym.ObservationWrapper):
    def observation(self, obs):
        return obs / 2


def normalised(env):
    return gym.wrappers.NormalizeObservation(gym.wrappers.NormalizeReward(env))
