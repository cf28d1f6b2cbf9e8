import subprocess
import sys

import gymnasium as gym
import pytest
from envs_for_tests import Counter, env_config

from dqn_runner.envs.make import is_atari, make_env
from dqn_runner.errors import InputError


def steps_until_cut(env, action, most=600):
    env.reset(seed=0)
    return next((t for t in range(1, most) if env.step(action)[3]), None)


@pytest.mark.parametrize(("limit", "expected"), [(None, 200), (7, 7), (300, 300), (0, None)])
def test_time_limit(limit, expected):
    assert steps_until_cut(make_env(env_config("MountainCar-v0", max_episode_steps=limit)), 1) == expected


@pytest.mark.parametrize(("limit", "expected"), [(None, 28), (50, 50), (0, None)])
def test_time_limit_replaces_a_bundled_tasks_own(limit, expected):
    assert steps_until_cut(make_env(env_config("dqn_runner/Chain-v0", max_episode_steps=limit)), 0) == expected


def test_wrappers_apply_in_order_with_their_arguments():
    affine = {"_target_": "envs_for_tests.Affine"}
    env = make_env(env_config("CartPole-v1", wrappers=[{**affine, "plus": 1}, {**affine, "times": 10}]))
    env.reset(seed=0)
    assert env.step(0)[1] == 20


def test_a_module_in_the_current_folder(tmp_path, monkeypatch):
    source = "import gymnasium\ngymnasium.register('Local-v0', 'envs_for_tests:Counter')\n"
    (tmp_path / "local_envs.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert steps_until_cut(make_env(env_config("local_envs:Local-v0", kwargs={"length": 9})), 0) == 9


@pytest.mark.parametrize(
    ("env_id", "changes", "message"),
    [
        ("Pendulum-v1", {}, "continuous actions"),
        ("CartPol-v1", {}, "Did you mean CartPole-v1"),
        ("ALE/Brekout-v5", {}, "Did you mean ALE/Breakout-v5"),
        ("no_such_module:Maze-v0", {}, "no_such_module cannot be imported"),
        ("CartPole-v1", {"kwargs": {"size": 3}}, "env.kwargs.*'size'"),
        ("dqn_runner/BitFlip-v0", {"kwargs": {"bits": 0}}, "bits must be"),
        ("dqn_runner/Fetch-v0", {"kwargs": {"size": 4, "objects": 4}}, "room for 3"),
        ("ALE/Pong-v5", {"kwargs": {"repeat_action_probability": 0}}, "env.sticky"),
        ("Spaces", {"kwargs": {"action": "huge"}}, "combinations of actions"),
        ("CartPole-v1", {"wrappers": [{"times": 2}]}, "no _target_"),
        ("CartPole-v1", {"wrappers": [{"_target_": "envs_for_tests.Affine", "tims": 2}]}, "cannot wrap.*'tims'"),
        ("CartPole-v1", {"wrappers": [{"_target_": "builtins.str"}]}, "must return an env"),
    ],
)
def test_refusals_are_one_line(env_id, changes, message):
    with pytest.raises(InputError, match=message) as caught:
        make_env(env_config(env_id, **changes))
    assert "\n" not in str(caught.value)


def test_optional_packages_load_only_when_needed_and_name_their_extra():
    program = """
import sys
from dqn_runner.envs.pool import EnvPool
from envs_for_tests import env_config
EnvPool(env_config("CartPole-v1"), 1, 0)
print(sorted({"torch", "ale_py", "cv2", "minigrid", "minatar", "vizdoom", "Box2D"} & set(sys.modules)))
sys.modules.update(dict.fromkeys(["Box2D", "minigrid", "minatar", "vizdoom"]))
for name in "LunarLander-v3 MiniGrid-Empty-5x5-v0 dqn_runner/Fetch-v0 MinAtar/Breakout-v0 VizdoomBasic-v1".split():
    try:
        EnvPool(env_config(name), 1, 0)
    except Exception as error:
        print(str(error).split()[-1])
"""
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path!r}\n{program}"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines == ["[]", "'.[box2d]'", "'.[minigrid]'", "'.[minigrid]'", "'.[minatar]'", "'.[vizdoom]'"]


def test_is_atari():
    ids = ["ALE/Pong-v5", "PongNoFrameskip-v4", "ale_py:ALE/Pong-v5", "CartPole-v1"]
    assert [is_atari(env_config(env_id)) for env_id in ids] == [True, True, True, False]


@pytest.mark.parametrize("limit", [None, 12])
def test_the_time_limit_stays_inside_an_ids_own_wrappers(limit):
    skip = gym.envs.registration.WrapperSpec("Skip", "gymnasium.wrappers:MaxAndSkipObservation", {"skip": 4})
    gym.registry.pop("Skipping-v0", None)
    gym.register("Skipping-v0", Counter, max_episode_steps=40, kwargs={"length": 999}, additional_wrappers=(skip,))
    totals = []
    for env in (make_env(env_config("Skipping-v0", max_episode_steps=limit)), gym.make("Skipping-v0", limit)):
        env.reset(seed=0)
        steps = [env.step(0)]
        while not steps[-1][3]:
            steps.append(env.step(0))
        totals.append(sum(step[1] for step in steps))
    assert totals == [limit or 40] * 2
