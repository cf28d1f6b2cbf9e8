from itertools import product

import numpy as np
import pytest
from envs_for_tests import env_config
from minigrid.core.constants import COLOR_NAMES
from minigrid.minigrid_env import MiniGridEnv

from dqn_runner.envs.fetch import HELD_OUT, mission_for
from dqn_runner.envs.make import make_env

EVERY_MISSION = {mission_for(*pair) for pair in product(COLOR_NAMES, ["key", "ball"])}
HELD_OUT_MISSIONS = {mission_for(*pair) for pair in HELD_OUT}


def task(name, **kwargs):
    return make_env(env_config(f"dqn_runner/{name}-v0", kwargs=kwargs), "rgb_array")


@pytest.mark.parametrize("name", ["BitFlip", "Memory", "Chain", "Gamble", "Fetch"])
def test_observations_fit_and_the_picture_follows(name):
    env = task(name)
    assert env.observation_space.contains(env.reset(seed=0)[0])
    before = env.render()
    assert env.observation_space.contains(env.step(1)[0])
    after = env.render()
    assert (after.dtype, after.shape) == (np.uint8, (*before.shape[:2], 3))
    assert not np.array_equal(before, after)


def test_bitflip_ends_on_success_or_after_as_many_steps_as_bits():
    env = task("BitFlip", bits=8)
    obs, _ = env.reset(seed=0)
    wrong = np.flatnonzero(obs["achieved_goal"] != obs["desired_goal"])
    outcomes = [env.step(bit)[1:] for bit in wrong]
    assert outcomes[:-1] == [(-1, False, False, {"is_success": False})] * (len(wrong) - 1)
    assert outcomes[-1] == (0, True, False, {"is_success": True})
    env.reset(seed=0)
    assert [env.step(0)[3] for _ in range(8)] == [False] * 7 + [True]


def test_bitflip_never_starts_solved():
    env = task("BitFlip", bits=1)
    assert all((obs := env.reset(seed=seed)[0])["achieved_goal"] != obs["desired_goal"] for seed in range(20))


def test_memory_shows_its_cue_only_at_first():
    env = task("Memory", length=4)
    rewards = []
    for seed in range(400):
        cue = env.reset(seed=seed)[0].argmax()
        assert [env.step(cue)[0].tolist() for _ in range(3)] == [[0, 0, 0], [0, 0, 0], [0, 0, 1]]
        _, reward, terminated, _, info = env.step(0)
        assert (reward, terminated, info["is_success"]) == (1 if cue == 0 else -1, True, cue == 0)
        rewards.append(reward)
    assert abs(np.mean(rewards)) < 0.15


@pytest.mark.parametrize(("action", "score", "ones"), [(1, 10, 20), (0, 0.027, 1)])
def test_chain(action, score, ones):
    env = task("Chain")
    assert env.reset(seed=0)[0].tolist() == [1, 1] + [0] * 18
    steps = [env.step(action) for _ in range(28)]
    assert sum(step[1] for step in steps) == pytest.approx(score)
    assert (steps[-1][0].sum(), *steps[-1][2:]) == (ones, False, True, {"is_success": action == 1})


def test_gamble():
    env = task("Gamble")
    rewards = {0: [], 1: []}
    for seed, action in product(range(1000), rewards):
        env.reset(seed=seed)
        rewards[action].append(env.step(action)[1])
    assert (set(rewards[0]), set(rewards[1])) == ({1}, {4, -6})
    assert rewards[1].count(4) == pytest.approx(800, abs=40)


@pytest.mark.parametrize(
    ("split", "missions", "present"),
    [
        ("train", EVERY_MISSION - HELD_OUT_MISSIONS, EVERY_MISSION - HELD_OUT_MISSIONS),
        ("held_out", HELD_OUT_MISSIONS, EVERY_MISSION),
        ("all", EVERY_MISSION, EVERY_MISSION),
    ],
)
def test_fetch_missions(split, missions, present):
    env = task("Fetch", size=4, objects=3, split=split)  # the agent is boxed in by objects
    given, hindsight, distractors = set(), set(), set()
    for seed in range(300):
        mission = env.reset(seed=seed)[0]["mission"]
        given.add(mission)
        while not (step := env.step(3))[2]:
            env.step(0)
        picked, info = mission_for(env.carrying.color, env.carrying.type), step[4]
        assert info["is_success"] == (picked == mission) == (step[1] > 0)
        if picked != mission:
            distractors.add(picked)
        if "hindsight_mission" in info:
            assert info["hindsight_mission"] == picked != mission
            hindsight.add(picked)
    assert (given, hindsight, distractors) == (missions, present, present)


def test_fetch_never_walls_its_target_in():
    env = task("Fetch", size=4, objects=3, split="all")  # the agent cannot move, and has two objects beside it
    for seed in range(50):
        mission, beside = env.reset(seed=seed)[0]["mission"], []
        for _ in range(4):
            env.step(0)
            beside.append(env.grid.get(*env.front_pos))
        assert mission in [mission_for(cell.color, cell.type) for cell in beside]


@pytest.mark.parametrize("split", ["train", "held_out", "all"])
def test_a_fetch_mission_names_exactly_one_object(split):
    env = task("Fetch", size=7, objects=15, split=split)
    for seed in range(30):
        mission = env.reset(seed=seed)[0]["mission"]
        assert [mission_for(cell.color, cell.type) for cell in env.grid.grid if cell].count(mission) == 1


def test_fetch_trains_on_every_word():
    assert set(" ".join(EVERY_MISSION - HELD_OUT_MISSIONS).split()) == set(" ".join(EVERY_MISSION).split())


def test_fetch_sees_what_minigrid_sees():
    env = task("Fetch", size=7, objects=6)
    rng = np.random.default_rng(0)
    for seed in range(15):
        obs, ended = env.reset(seed=seed)[0], False
        assert np.array_equal(obs["image"], MiniGridEnv.gen_obs(env)["image"])
        while not ended:
            obs, _, terminated, truncated, _ = env.step(rng.integers(4))
            assert np.array_equal(obs["image"], MiniGridEnv.gen_obs(env)["image"])
            ended = terminated or truncated
