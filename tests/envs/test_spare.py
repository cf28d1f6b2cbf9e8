"""Resets that a worker makes ahead."""

from contextlib import closing
from typing import ClassVar

import gymnasium as gym
import numpy as np
import pytest
from envs_for_tests import assert_same, env_config
from step_tools import step_each

from dqn_runner.envs import spare
from dqn_runner.envs.pool import EnvPool


class Drawn(gym.Env):
    """Its episodes last 20 to 39 steps. It notes when it is reset."""

    observation_space, action_space = gym.spaces.Box(0, 99, (2,)), gym.spaces.Discrete(2)
    resets: ClassVar = []
    open = 0

    def __init__(self, fault=None):
        if fault == "alone" and Drawn.open >= 3:
            raise RuntimeError("no licence is left")
        Drawn.open, self.fault = Drawn.open + 1, fault

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets.append(seed)
        if self.fault == "global":
            np.random.seed(seed)
        self.left = int(self.np_random.integers(20, 40))
        return self.step(0)[0], {}

    def step(self, action):
        self.left -= 1
        noise = (np.random if self.fault == "global" else self.np_random).random()
        return np.float32([self.left + 1, noise]), float(action), self.left < 0, False, {}

    def close(self):
        Drawn.open -= 1


gym.register("Drawn-v0", Drawn)


def play(ahead, **changes):
    """Returns all that was seen, the resets that a step waited for, and the turns at which any were made ahead."""
    wrappers = [{"_target_": "envs_for_tests.Affine", "times": 2}]
    pool, seen, waited, turns = EnvPool(env_config("Drawn-v0", wrappers=wrappers, **changes), 3, 0), [], 0, []
    for turn in range(1, 300):
        Drawn.resets.clear()
        seen.append(step_each(pool, [turn % 2] * 3))
        waited += len(Drawn.resets)
        Drawn.resets.clear()
        if ahead:
            pool._envs.reset_ahead(10**9)
        turns += [turn] * bool(Drawn.resets)
    seen.append(pool.state_dict())
    pool.close()
    assert Drawn.open == 0
    return seen, waited, turns


@pytest.fixture(autouse=True)
def every_reset_is_slow(monkeypatch):
    monkeypatch.setattr(spare, "SLOW_SECONDS", 0)


def test_no_step_waits_for_a_reset_and_nothing_else_changes():
    (plain, waited_before, _), (seen, waited, turns) = play(False, episodic=True), play(True, episodic=True)
    assert_same(seen, plain)
    assert waited <= 9 < 25 <= waited_before  # the first resets are watched for shared state
    assert {turn % 8 for turn in turns} == {0}


@pytest.mark.parametrize(
    "changes", [{}, *({"episodic": True, "kwargs": {"fault": fault}} for fault in ("alone", "global"))]
)
def test_an_env_that_a_second_instance_may_disturb_is_reset_in_its_turn(changes):
    (plain, waited_before, _), (seen, waited, _) = play(False, **changes), play(True, **changes)
    assert_same(seen, plain)
    assert waited == waited_before


@pytest.mark.parametrize("env_id", ["ALE/Qbert-v5", "VizdoomBasic-v1", "MiniGrid-DoorKey-5x5-v0"])
def test_the_bundled_families_play_the_same_with_a_spare(env_id):
    seen = []
    for ahead in (False, True):
        with closing(EnvPool(env_config(env_id, max_episode_steps=40), 1, 0)) as pool:
            instances, seen = set(), [*seen, []]
            for turn in range(130):
                seen[-1].append(step_each(pool, [turn // 3 % 3]))
                instances.add(id(pool._envs._envs[0]._env))
                if ahead:
                    pool._envs.reset_ahead(10**9)
        assert len(instances) == 1 + ahead
    assert_same(*seen)
