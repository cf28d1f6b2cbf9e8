"""Small envs and wrappers that tests share. Name one as `envs_for_tests:Counter-v0`."""

import os
import threading
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.config.schema import EnvConfig


def env_config(env_id, **changes):
    """An `EnvConfig` with the defaults. A bare class name, such as "Counter", is one of the envs here."""
    defaults = {
        "name": "gym",
        "id": f"envs_for_tests:{env_id}-v0" if env_id in globals() else env_id,
        "kwargs": {},
        "wrappers": [],
        "frame_stack": 1,
        "max_episode_steps": None,
        "action_mask": False,
        "parallel": False,
        "log_info": [],
        "max_words": 32,
        "clip_rewards": False,
        "read_as": "auto",
        "check_bounds": True,
    }
    return EnvConfig(**{**defaults, **changes})


def assert_same(a, b):
    """Equal plain data, types and dtypes included."""
    assert type(a) is type(b)
    if isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_same(a[key], b[key])
    elif isinstance(a, list | tuple):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    elif isinstance(a, np.ndarray):
        assert a.dtype == b.dtype
        assert np.array_equal(a, b)
    else:
        assert a == b


def registered(cls):
    gym.register(f"{cls.__name__}-v0", f"{__name__}:{cls.__name__}")
    return cls


@registered
class Counter(gym.Env):
    """Observes 100 * episode + t in one reused array. `end` is terminated, truncated or both. It cannot be pickled."""

    def __init__(self, length=3, end="truncated", reward=1.0):
        self.observation_space = spaces.Box(0, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(2)
        self.length, self.end, self.reward = length, end, reward
        self.episode = -1
        self.obs = np.zeros(1, np.float32)
        self.info = {"lock": threading.Lock()}

    def observe(self):
        self.obs[0] = 100 * self.episode + self.t
        self.info["t"] = self.t
        return self.obs

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode += 1
        self.t = 0
        return self.observe(), self.info

    def step(self, action):
        self.t += 1
        over = self.t == self.length
        terminated, truncated = over and self.end != "truncated", over and self.end != "terminated"
        return self.observe(), self.reward, terminated, truncated, self.info


@registered
class SavingCounter(Counter):
    def state_dict(self):
        return {"episode": np.int64(self.episode)}

    def load_state_dict(self, state):
        self.episode = state["episode"]


@registered
class Unrepeatable(Counter):
    """Ignores its seed."""

    def observe(self):
        return np.random.default_rng().random(1, np.float32)


@registered
class Faulty(Counter):
    """Goes wrong at its step number `at`, counted over all episodes, in the way that `fault` names."""

    def __init__(self, fault="raise", at=5, marker=None, **kwargs):
        super().__init__(**kwargs)
        self.fault, self.at, self.marker, self.steps = fault, at, marker, 0

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.steps += 1
        if self.steps == self.at:
            match self.fault:
                case "raise":
                    raise ZeroDivisionError("the simulator broke")
                case "obs":
                    obs[0] = np.nan
                case "reward":
                    reward = np.inf
                case "exit":
                    os._exit(7)
                case "hang":
                    Path(self.marker).touch()
                    time.sleep(120)
        return obs, reward, *rest


OBSERVATIONS = {
    "scalar": lambda: spaces.Box(-1, 1, (), np.float64),
    "matrix": lambda: spaces.Box(-1, 1, (3, 3)),
    "bytes": lambda: spaces.Box(0, 255, (128,), np.uint8),
    "discrete": lambda: spaces.Discrete(5, start=-2),
    "multi_discrete": lambda: spaces.MultiDiscrete([[3, 4], [2, 5]], start=[[1, 0], [-1, 0]]),
    "multi_binary": lambda: spaces.MultiBinary([2, 3]),
    "text": lambda: spaces.Text(8),
    "tiny_image": lambda: spaces.Box(0, 255, (7, 7, 3), np.uint8),
    "channels_last": lambda: spaces.Box(0, 255, (64, 64, 3), np.uint8),
    "channels_first": lambda: spaces.Box(0, 255, (3, 64, 64), np.uint8),
    "planes": lambda: spaces.Box(0, 1, (7, 7, 20), np.uint8),
    "grey": lambda: spaces.Box(0, 1, (16, 16)),
    "nested": lambda: spaces.Dict(
        camera=spaces.Box(0, 255, (16, 12, 3), np.uint8),
        body=spaces.Dict(compass=spaces.Box(-1, 1, (2,)), hands=spaces.Tuple([spaces.Discrete(2), spaces.Text(4)])),
    ),
    "sequence": lambda: spaces.Dict(items=spaces.Sequence(spaces.Discrete(2))),
}
ACTIONS = {
    "discrete": lambda: spaces.Discrete(2),
    "offset": lambda: spaces.Discrete(3, start=-1),
    "multi_discrete": lambda: spaces.MultiDiscrete([3, 2]),
    "multi_offset": lambda: spaces.MultiDiscrete([[2], [2]], start=[[5], [-1]]),
    "multi_binary": lambda: spaces.MultiBinary(2),
    "huge": lambda: spaces.MultiBinary(40),
}


@registered
class Spaces(gym.Env):
    """Random observations from one of OBSERVATIONS, for 5 steps. It refuses an action outside its space."""

    def __init__(self, observation="matrix", action="discrete"):
        self.observation_space = OBSERVATIONS[observation]()
        self.action_space = ACTIONS[action]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        return self.observation_space.sample(), 1.0, self.t == 5, False, {"action": np.asarray(action).tolist()}


@registered
class Masked(gym.Env):
    """Gives `masks` in turn and ends on the last; None gives no mask. It refuses a masked action."""

    def __init__(self, masks=((0, 1, 1), (1, 0, 1), (1, 1, 0), (0, 0, 0)), inside=False):
        self.masks, self.inside = masks, inside
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Discrete(len(masks))
        if inside:
            self.observation_space = spaces.Dict(t=self.observation_space, action_mask=spaces.MultiBinary(3))

    def observe(self):
        mask = {} if self.masks[self.t] is None else {"action_mask": np.array(self.masks[self.t], np.int8)}
        return ({"t": self.t, **mask}, {}) if self.inside else (self.t, mask)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe()

    def step(self, action):
        assert self.masks[self.t][action], "a masked action reached the env"
        self.t += 1
        obs, info = self.observe()
        return obs, float(action), self.t == len(self.masks) - 1, False, info


@registered
class GoalsWithoutReward(gym.Env):
    """Goals from one of OBSERVATIONS."""

    def __init__(self, goal="matrix"):
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: OBSERVATIONS[goal]() for key in keys})
        self.action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


@registered
class Goals(GoalsWithoutReward):
    """Pays 1 where the achieved goal is one that the space holds and equals the desired one."""

    def compute_reward(self, achieved, desired, info):
        space = self.observation_space["achieved_goal"]
        return [float(space.contains(a) and np.array_equal(a, d)) for a, d in zip(achieved, desired, strict=True)]


@registered
class EndlessGoals(Goals):
    def compute_terminated(self, achieved, desired, info):
        return False


@registered
class UnbatchedEnds(Goals):
    def compute_terminated(self, achieved, desired, info):
        return np.array_equal(achieved, desired)


@registered
class UnbatchedReward(GoalsWithoutReward):
    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired)


@registered
class BrokenReward(GoalsWithoutReward):
    def compute_reward(self, achieved, desired, info):
        return info["distance"]


class Affine(gym.RewardWrapper):
    def __init__(self, env, times=1.0, plus=0.0):
        super().__init__(env)
        self.times, self.plus = times, plus

    def reward(self, reward):
        return reward * self.times + self.plus
