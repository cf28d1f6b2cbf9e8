"""Envs and wrappers that are easy to get wrong, each with a best score that can be worked out by hand."""

from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Sorter(gym.Env):
    """A parcel of one of three kinds goes to its bay, for 1. A fourth bay is closed, and costs `fine`.

    Its scale reads `zero + kind`. In episode `glitch` it reads a billion. A share `gold` of parcels pay 50,000.
    Only kinds from `first` come.
    """

    action_space = spaces.Discrete(4)

    def __init__(self, fine=0, zero=0.0, glitch=0, gold=0.0, first=0, dtype="float32"):
        self.fine, self.zero, self.glitch, self.gold, self.first, self.parcels = fine, zero, glitch, gold, first, 0
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), dtype)

    def reading(self, kind):
        return np.array([self.zero + kind, kind == 3], self.observation_space.dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.parcels += 1
        self.kind = 3 if self.np_random.random() < self.gold else self.np_random.integers(self.first, 3)
        return self.reading(1e9 if self.parcels == self.glitch else self.kind), {}

    def step(self, action):
        reward = 5e4 if self.kind == 3 else -self.fine if action == 3 else float(action == self.kind)
        return self.reading(0), reward, True, False, {}


class Still(gym.Env):
    """Shows nothing, and pays 1 for each of `length` steps."""

    def __init__(self, length=1, **arguments):
        self.observation_space, self.action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)
        self.length, self.arguments = length, arguments

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.options = 0, options
        return self.seen(), {}

    def seen(self):
        return np.zeros(1, np.float32)

    def pay(self, action):
        return 1

    def step(self, action):
        self.steps += 1
        return self.seen(), float(self.pay(action)), self.steps == self.length, False, {}


class Wager(Still):
    """Action 0 pays `safe`. Action 1 pays `usual`, but `rare` one time in `odds`."""

    def pay(self, action):
        safe, usual, rare, odds = self.arguments["terms"]
        return (rare if self.np_random.integers(odds) == 0 else usual) if action else safe


class Siren(Still):
    """Silent but for its last step, where it sounds at 7 or 8 and pays for telling which."""

    def seen(self):
        if self.steps == self.length - 1:
            self.high = self.np_random.integers(2)
            return np.float32([7 + self.high])
        return super().seen()

    def pay(self, action):
        return self.steps == self.length and action == self.high


class Checker(Still):
    """Pays 1 if its arguments are `EXPECTED`, types included."""

    EXPECTED: ClassVar = {"table": {0: 3, 1: {2.5: "1e3"}}, "far": np.inf, "text": ["${x}", "a\\${y}", "007", "no"]}

    def pay(self, action):
        return self.arguments == self.EXPECTED


class Doorman(Still):
    """Pays 1 if it is given the password, in any argument."""

    def pay(self, action):
        return "open-sesame" in str([self.arguments, self.options])


class Raffle(Still):
    def pay(self, action):
        return self.observation_space.sample()[0] + self.action_space.sample()


class Dials(Still):
    """Of two dials, only the first at 1 with the second at 0 is allowed. That pays 1, and all else -1."""

    def __init__(self, mask, sizes=(2, 2)):
        super().__init__()
        self.mask, self.action_space = mask, spaces.MultiDiscrete(sizes)

    def reset(self, **options):
        return super().reset(**options)[0], {"action_mask": self.mask}

    def pay(self, action):
        return 1 if list(action) == [1, 0] else -1


class Slide(gym.Env):
    """State 0 pays 1 and leads to state 1, where nothing is ever paid. It restarts by itself after two steps."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        return (1, 1.0, False, False, {}) if self.steps == 1 else (self.reset()[0], 0.0, False, True, {"final_obs": 1})


class Detour(gym.Env):
    """Stop at once for 1, or go on. Then action 0 pays 4, and the two others -8."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.far = False
        return 0, {}

    def step(self, action):
        if self.far:
            return 1, -8.0 if action else 4.0, True, False, {}
        self.far = True
        return 1, float(not action), not action, False, {}


class Queue(Still):
    """Counts its 20 steps in a list that every instance shares."""

    served: ClassVar = []

    def reset(self, **options):
        self.served.clear()
        return super().reset(**options)

    def step(self, action):
        self.served.append(action)
        return self.seen(), 1.0, len(self.served) >= 20, False, {}


class Veteran(Still):
    """Pays the number of episodes so far."""

    episodes = 0

    def reset(self, **options):
        self.episodes += 1
        return super().reset(**options)

    def pay(self, action):
        return self.episodes


class Cat(Still):
    """Loses one of its three lives every fourth step."""

    def __init__(self):
        super().__init__(12)

    def lives(self):
        return 3 - self.steps // 4


class Stairs(Still):
    """Shows its step t, pays 10·t + action, and gives t² as info["effort"]."""

    def seen(self):
        return np.float32([self.steps])

    def step(self, action):
        obs, _, over, *_ = super().step(action)
        return obs, 10.0 * self.steps + action, over, False, {"effort": self.steps**2}


class LifeByLife(gym.Wrapper):
    """Ends an episode at each lost life, and resets the game only when it is over."""

    over = True

    def reset(self, **options):
        return self.env.reset(**options) if self.over else (self.unwrapped.seen(), {})

    def step(self, action):
        lives = self.unwrapped.lives()
        obs, reward, self.over, *rest = self.env.step(action)
        return obs, reward, self.unwrapped.lives() < lives, *rest


class Tare(gym.ObservationWrapper):
    """Subtracts a slow running mean. It has no `state_dict`."""

    def __init__(self, env):
        super().__init__(env)
        self.level = np.zeros(2)

    def observation(self, obs):
        self.level = self.level + 0.01 * (obs - self.level)
        return np.float32(obs - self.level)


class Odometer(gym.Wrapper):
    """Shows the episode's steps so far, from an array that `reset` zeroes."""

    def __init__(self, env):
        super().__init__(env)
        self.gone = np.zeros(1, np.float32)

    def reset(self, **options):
        self.gone = np.zeros(1, np.float32)
        return self.env.reset(**options)

    def step(self, action):
        self.gone = self.gone + 1
        return self.gone, *self.env.step(action)[1:]

    def state_dict(self):
        return {"gone": self.gone}

    def load_state_dict(self, state):
        self.gone = state["gone"]


for each in (Sorter, Still, Wager, Siren, Checker, Doorman, Raffle, Dials, Slide, Detour, Queue, Veteran, Cat, Stairs):
    gym.register(f"Awkward{each.__name__}-v0", each)


def named(name):
    return f"env.id=awkward_envs:Awkward{name}-v0"
