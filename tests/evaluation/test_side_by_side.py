"""Evaluating several episodes at once, and `policy.predict`."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from run_tools import compose, run

from dqn_runner import load_policy
from dqn_runner.errors import InputError
from dqn_runner.evaluation.episodes import evaluate, evaluation_pool, watched_pool

MEMORY = "buffer=recurrent network.core_size=4 env.frame_stack=3"
NESTED = "env.id=envs_for_tests:Spaces-v0 env.kwargs.observation=nested env.kwargs.action=multi_offset"


@pytest.mark.parametrize(
    "options",
    [
        "eval.epsilon=0.9",
        f"{MEMORY} eval.epsilon=0.7 env.parallel=true",
        "agent=a2c eval.deterministic=false",
        "env.id=Taxi-v4 env.action_mask=true eval.epsilon=0.5 env.log_info=[prob]",
    ],
)
def test_several_envs_play_the_episodes_that_one_would(tmp_path, options):
    run(tmp_path, options, "num_envs=4 total_steps=60 eval.episodes=0 buffer.capacity=200")
    policy = load_policy(tmp_path)
    config, settings = policy.config.env, policy.config.eval.model_copy(update={"episodes": 11, "max_steps": 20})
    wide = evaluation_pool(config, 4, 11)
    assert wide.num_envs == 4
    together, in_turn = (evaluate(policy, pool, settings, 3) for pool in (wide, watched_pool(config)))
    wide.close()
    assert together == in_turn
    assert together.capped > 0
    assert "Taxi" in options or len({episode.length for episode in together.episodes}) > 3


@pytest.mark.parametrize(
    ("options", "episodes", "size"),
    [
        ("", 3, 3),
        ("env.id=envs_for_tests:Counter-v0", 10, 1),
        ("env.id=envs_for_tests:Counter-v0 env.episodic=true", 10, 4),
        ("env.vectorized=true", 3, 3),
        ("env.id=vector_envs:Tracks-v0", 3, 4),
    ],
)
def test_only_independent_episodes_are_shared_out(options, episodes, size):
    assert evaluation_pool(compose(options).env, 4, episodes).num_envs == size


@pytest.mark.parametrize("options", ["", MEMORY, f"{NESTED} env.frame_stack=2", "env.id=Blackjack-v1"])
def test_predict_gives_each_env_of_a_batch_what_a_policy_of_its_own_would(tmp_path, options):
    run(tmp_path, options, "total_steps=40 optimizer.lr=0.03")
    policy, own = load_policy(tmp_path), [load_policy(tmp_path) for _ in range(3)]
    envs = SyncVectorEnv([policy.make_env] * 3, autoreset_mode="SameStep")
    (obs, _), state, starts = envs.reset(seed=0), None, np.ones(3, bool)
    values, step_values = [], policy.step_values
    policy.step_values = lambda *given: values.append(step_values(*given)) or values[-1]
    envs.action_space.seed(0)
    for _ in range(40):
        before = state and [part.copy() for part in state]
        actions, after = policy.predict(obs, state, starts)
        np.testing.assert_equal(state and list(state), before)
        for i, single in enumerate(gym.vector.utils.iterate(envs.observation_space, obs)):
            if starts[i]:
                own[i].reset()
            np.testing.assert_allclose(values[-1][i], own[i].q_values(single), rtol=1e-4, atol=1e-5)
            np.testing.assert_equal(actions[i], own[i].act(single))
        assert envs.action_space.contains(actions)
        obs, _, terminated, truncated, _ = envs.step(envs.action_space.sample())
        state, starts = after, terminated | truncated
    assert (state is None) == ("frame_stack" not in options)
    np.testing.assert_equal(policy.predict(single)[0], load_policy(tmp_path).act(single))


def test_predict_explores_when_asked_and_refuses_another_batchs_state(tmp_path):
    run(tmp_path, "env.frame_stack=2 exploration.end=0.5")
    policy, obs = load_policy(tmp_path), np.zeros((4000, 4), np.float32)
    greedy, state = policy.predict(obs)
    assert (policy.predict(obs, deterministic=False)[0] != greedy).mean() == pytest.approx(0.25, abs=0.03)
    with pytest.raises(InputError, match="batch of this size"):
        policy.predict(obs[:2], state)


def test_stable_baselines3_evaluates_a_policy(tmp_path):
    from stable_baselines3.common.evaluation import evaluate_policy
    from stable_baselines3.common.vec_env import DummyVecEnv

    run(tmp_path, MEMORY)
    policy, expected = load_policy(tmp_path), []
    for seed in (7, 8):
        env, over = policy.make_env(), False
        obs, _ = env.reset(seed=seed)
        policy.reset()
        expected.append(0)
        while not over:
            obs, reward, over, *_ = env.step(policy.act(obs))
            expected[-1] += reward
    envs = DummyVecEnv([policy.make_env] * 2)
    envs.seed(7)
    returns, _ = evaluate_policy(policy, envs, 2, return_episode_rewards=True, warn=False)
    assert sorted(returns) == sorted(expected)
