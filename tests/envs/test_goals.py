import numpy as np
import pytest
from envs_for_tests import assert_same, env_config

from dqn_runner.envs.goals import GoalFunctions
from dqn_runner.envs.pool import EnvPool
from dqn_runner.errors import InputError


def goals_of(env_id, **changes):
    """The functions, and a batch in which only the second goal is reached."""
    cfg = env_config(env_id, **changes)
    pool = EnvPool(cfg, 3, 0)
    functions = GoalFunctions(cfg, pool.spec)
    achieved = pool.obs["achieved_goal"][:, -1]
    desired = achieved ^ 1 if achieved.dtype.kind != "f" else -achieved
    desired[1] = achieved[1]
    return functions, achieved, desired


def test_bitflip_behind_a_wrapper():
    functions, achieved, desired = goals_of("dqn_runner/BitFlip-v0", max_episode_steps=5)
    assert_same(functions.reward(achieved, desired), np.array([-1, 0, -1], np.float32))
    assert_same(functions.terminated(achieved, desired), np.array([False, True, False]))


@pytest.mark.parametrize("goal", ["matrix", "discrete", "multi_discrete", "channels_last"])
def test_the_env_gets_goals_in_its_own_layout(goal):
    functions, achieved, desired = goals_of("Goals", kwargs={"goal": goal})
    assert functions.reward(achieved, desired).tolist() == [0, 1, 0]
    assert functions.terminated is None


def test_rules_for_one_goal_at_a_time_are_asked_one_at_a_time():
    functions, achieved, desired = goals_of("UnbatchedEnds")
    assert functions.terminated(achieved, desired).tolist() == [False, True, False]
    functions, achieved, desired = goals_of("UnbatchedReward")
    assert functions.reward(achieved, desired) == pytest.approx(-np.linalg.norm(achieved - desired, axis=1))


def test_a_constant_answer_is_broadcast():
    functions, achieved, desired = goals_of("EndlessGoals")
    assert_same(functions.terminated(achieved, desired), np.zeros(3, bool))


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("CartPole-v1", "needs goals"),
        ("GoalsWithoutReward", "needs compute_reward"),
        ("BrokenReward", "compute_reward .* fails .*KeyError"),
    ],
)
def test_refusals(env_id, message):
    with pytest.raises(InputError, match=message):
        goals_of(env_id)
