"""Atari, MinAtar and ViZDoom."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from envs_for_tests import env_config
from step_tools import latest_info, step_each

from dqn_runner.envs.make import make_env
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Episode

FIRE, RIGHT = 1, 2


@pytest.mark.parametrize("game", ["Breakout", "SpaceInvaders", "Carnival"])  # the last has a taller screen
def test_frames_equal_gymnasiums(game):
    ours = make_env(env_config(f"ALE/{game}-v5", sticky=0, noop_max=0))
    theirs = gym.wrappers.AtariPreprocessing(gym.make(f"{game}NoFrameskip-v4"), noop_max=0)
    assert np.array_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for action in np.random.default_rng(0).integers(ours.action_space.n, size=120):
        mine, reference = ours.step(action), theirs.step(action)
        assert np.array_equal(mine[0], reference[0])
        assert mine[1:4] == reference[1:4]


@pytest.mark.parametrize("env_id", ["ALE/Breakout-v5", "BreakoutNoFrameskip-v4"])
def test_four_frames_a_step_after_some_no_ops(env_id):
    env = make_env(env_config(env_id, noop_max=3))
    assert env.ale.getInt("max_num_frames_per_episode") == 108_000
    assert {env.reset(seed=seed)[1]["episode_frame_number"] for seed in range(12)} == {1, 2, 3}
    start = env.ale.getEpisodeFrameNumber()
    assert [env.step(0)[4]["episode_frame_number"] - start for _ in range(3)] == [4, 8, 12]


def test_the_frame_cap_truncates():
    pool = EnvPool(env_config("ALE/Breakout-v5", noop_max=0, kwargs={"max_num_frames_per_episode": 38}), 1, 0)
    last = [step_each(pool, [0])[0] for _ in range(10)][-1]
    assert (last.terminal, last.episode) == (False, Episode(0.0, 10, True, {}))


def test_sticky_actions_repeat_the_held_one_at_the_given_rate():
    class Spy:
        def __getattr__(self, name):
            return getattr(ale, name)

        def act(self, action):
            sent.append(action.name)
            return 0

    env = make_env(env_config("BreakoutNoFrameskip-v4", sticky=0.25))
    env.reset(seed=0)
    ale, sent, env.ale = env.ale, [], Spy()
    for action in [FIRE, RIGHT] * 500:
        env.step(action)
    late = np.reshape(sent, (1000, 4)) != np.array(["FIRE", "RIGHT"] * 500)[:, None]
    assert late.mean(axis=0) == pytest.approx([0.25, 0.25**2, 0.25**3, 0.25**4], abs=0.035)


@pytest.mark.parametrize(("life_loss", "expected"), [(True, [4, 3, 2, 1, 0]), (False, [0])])
def test_a_lost_life_ends_the_target_and_not_the_game(life_loss, expected):
    wrappers = [{"_target_": "envs_for_tests.Affine", "plus": 5}]
    pool = EnvPool(env_config("ALE/Breakout-v5", life_loss=life_loss, clip_rewards=True, wrappers=wrappers), 1, 0)
    steps, lives = [], []
    while not steps or steps[-1].episode is None:
        steps += step_each(pool, [FIRE])
        lives.append(0 if steps[-1].episode else latest_info(pool)["lives"])
    assert [left for step, left in zip(steps, lives, strict=True) if step.terminal] == expected
    assert {step.reward for step in steps} == {1}
    assert steps[-1].episode.score >= 5 * len(steps)
    assert latest_info(pool)["lives"] == 5


def test_minatar():
    pool = EnvPool(env_config("MinAtar/Breakout-v0"), 1, 0, render_mode="rgb_array")
    (field,) = pool.spec.fields
    assert (field.kind, field.shape, field.scale) == ("image", (4, 10, 10), 1)
    assert pool.render().dtype == np.uint8
    assert pool.render().max() > 100


def test_a_doom_timeout_is_a_truncation_with_a_real_screen():
    with closing(EnvPool(env_config("VizdoomBasic-v1", kwargs={"frame_skip": 7}), 1, 0)) as pool:
        assert {field.name: field.shape for field in pool.spec.fields} == {"screen": (1, 48, 64), "gamevariables": (1,)}
        last = [step_each(pool, [0])[0] for _ in range(43)][-1]
    assert (last.terminal, last.episode) == (False, Episode(-300.0, 43, True, {}))
    assert last.frame["screen"].mean() > 20
    assert last.frame["gamevariables"][0] == 50


def test_a_doom_episode_does_not_depend_on_the_one_before():
    rng = np.random.default_rng(0)

    def screens(seed, actions):
        seen = [env.reset(seed=seed)[0]["screen"]]
        for action in actions:
            obs, _, terminated, _, _ = env.step(action)
            seen.append(obs["screen"])
            if terminated:
                break
        return seen

    with closing(make_env(env_config("VizdoomBasic-v1"))) as env:
        for seed in range(80):
            actions = rng.integers(4, size=8)
            first = screens(seed, actions)
            screens(1000 + seed, rng.integers(4, size=10))
            assert np.array_equal(screens(seed, actions), first)
