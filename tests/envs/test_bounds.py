"""An env that leaves its declared range once it is under way."""

import gymnasium as gym
import numpy as np
import pytest
from envs_for_tests import env_config

from dqn_runner.envs.pool import EnvPool
from dqn_runner.errors import RunError, cautions_to


class Strays(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def __init__(self, after, to):
        self.after, self.to, self.t = after, to, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.float32([self.to * (self.t > self.after)]), 0.0, False, False, {}


gym.register("Strays-v0", Strays)


def play(after, to):
    said = []
    with cautions_to(said.append):
        pool = EnvPool(env_config("Strays-v0", kwargs={"after": after, "to": to}), 1, 0)
        for _ in range(400):
            pool.step([0])
    return said


def test_a_late_excursion_gets_one_warning():
    (warning,) = play(200, 5)
    assert "has left the range" in warning


@pytest.mark.parametrize(("after", "to"), [(50, 5), (200, 255)])
def test_an_early_or_a_gross_one_stops_the_run(after, to):
    with pytest.raises(RunError, match="outside its space"):
        play(after, to)
