import numpy as np
import pytest
from envs_for_tests import SavingCounter, assert_same, env_config
from step_tools import step_each

from dqn_runner.envs import recorded
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Episode
from dqn_runner.errors import InputError, RunError

NORMALISED = [{"_target_": f"gymnasium.wrappers.Normalize{what}"} for what in ("Observation", "Reward")]


def play(pool, steps, seed):
    """All that random actions show."""
    seen = []
    for actions in np.random.default_rng(seed).integers(pool.spec.num_actions, size=(steps, pool.num_envs)):
        seen.append(step_each(pool, actions))
        seen.append({name: batch.copy() for name, batch in pool.obs.items()})
    return seen


def assert_plain(value):
    if type(value) in (dict, list):
        for item in value.values() if isinstance(value, dict) else value:
            assert_plain(item)
    else:
        assert type(value) in (str, int, float, bool, type(None), np.ndarray)


@pytest.mark.parametrize(("end", "terminal"), [("truncated", False), ("terminated", True), ("both", True)])
def test_the_last_step_has_its_true_successor(end, terminal):
    pool = EnvPool(env_config("Counter", kwargs={"end": end}, log_info=["t", "absent"]), 1, 0)
    steps = [step_each(pool, [0])[0] for _ in range(3)]
    assert [step.frame["obs"][0] for step in steps] == [1, 2, 3]  # though the env reuses one array
    assert [step.terminal for step in steps] == [False, False, terminal]
    assert [step.episode for step in steps] == [None, None, Episode(3.0, 3, not terminal, {"t": 3.0})]
    assert steps[2].first["obs"][0] == pool.frame(0)["obs"][0] == pool.obs["obs"].item() == 100


def test_rewards_are_clipped_and_scores_are_not():
    pool = EnvPool(env_config("Counter", kwargs={"length": 1, "reward": -7}, clip_rewards=True), 1, 0)
    (step,) = step_each(pool, [0])
    assert (step.reward, step.episode.score) == (-1, -7)


def test_stacks_pad_with_the_first_frame_and_abandon_moves_one_env():
    pool = EnvPool(env_config("Counter", kwargs={"length": 5}, frame_stack=4), 2, 0)
    stacks = pool.obs["obs"][..., 0]
    play(pool, 2, 0)
    pool.abandon(1)
    assert stacks.tolist() == [[0, 0, 1, 2], [100, 100, 100, 100]]
    play(pool, 2, 0)
    assert stacks.tolist() == [[1, 2, 3, 4], [100, 100, 101, 102]]
    play(pool, 1, 0)
    assert stacks.tolist() == [[100, 100, 100, 100], [100, 101, 102, 103]]


def test_every_seed_env_and_episode_starts_differently():
    starts = set()
    for seed in range(3):
        pool = EnvPool(env_config("CartPole-v1"), 3, seed)
        for i in [0, 1, 2] * 3:
            starts.add(pool.frame(i)["obs"].tobytes())
            pool.abandon(i)
    assert len(starts) == 27


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Counter", "SavingCounter", "MinAtar/Breakout-v0"])
def test_reset_depends_on_the_seed_alone(env_id):
    used = EnvPool(env_config(env_id), 2, 0)
    play(used, 50, 0)
    used.reset(7)
    assert_same(play(used, 50, 1), play(EnvPool(env_config(env_id), 2, 7), 50, 1))


@pytest.mark.parametrize(
    ("fault", "message", "cause"),
    [("obs", "NaN", RunError), ("reward", "reward is inf", RunError), ("raise", "simulator broke", ZeroDivisionError)],
)
def test_a_fault_names_the_env_episode_and_step(fault, message, cause):
    pool = EnvPool(env_config("Faulty", kwargs={"fault": fault, "at": 5}), 1, 0)
    with pytest.raises(RunError, match=rf"Env 0 .* step 2 of its episode 2\..*{message}") as caught:
        play(pool, 5, 0)
    assert isinstance(caught.value.__cause__, cause)


@pytest.mark.parametrize(
    ("env_id", "changes", "points"),
    [
        ("CartPole-v1", {}, 30),
        ("CartPole-v1", {"wrappers": NORMALISED}, 5),
        ("Counter", {}, 10),
        ("SavingCounter", {}, 10),
        ("Taxi-v4", {"max_episode_steps": 20}, 5),
        ("Blackjack-v1", {}, 5),
        ("LunarLander-v3", {}, 20),
        ("MiniGrid-Dynamic-Obstacles-5x5-v0", {}, 5),
        ("MinAtar/Breakout-v0", {"kwargs": {"sticky_action_prob": 0.7}}, 20),
        ("dqn_runner/BitFlip-v0", {}, 5),
        ("dqn_runner/Gamble-v0", {}, 5),
        ("dqn_runner/Fetch-v0", {}, 10),
        ("VizdoomBasic-v1", {"max_episode_steps": 25}, 8),
        ("ALE/Breakout-v5", {"max_episode_steps": 30, "sticky": 0.75, "life_loss": True}, 60),
    ],
)
def test_restoring_is_exact_at_any_moment(env_id, changes, points):
    cfg = env_config(env_id, frame_stack=3, **changes)
    num_envs = 1 if env_id.startswith(("ALE", "Vizdoom")) else 2
    original, restored = EnvPool(cfg, num_envs, 1), EnvPool(cfg, num_envs, 2)
    rng = np.random.default_rng(0)
    for point in range(points):
        play(restored, 2, point)  # leave it somewhere else
        if point % 10 == 4:
            original.abandon(0)
        state = original.state_dict()
        assert_plain(state)
        assert restored.load_state_dict(state) == []
        assert_same(restored.state_dict(), state)
        assert_same(restored.frame(0), original.frame(0))
        steps = rng.integers(3, 25)
        assert_same(play(restored, steps, point), play(original, steps, point))
    original.close()
    restored.close()


def test_an_env_that_ignores_its_seed_starts_a_new_episode():
    cfg = env_config("Unrepeatable", frame_stack=2)
    original, restored = EnvPool(cfg, 2, 0), EnvPool(cfg, 2, 0)
    play(original, 4, 0)
    assert restored.load_state_dict(original.state_dict()) == [0, 1]
    assert (restored.obs["obs"][1] == restored.frame(1)["obs"]).all()
    assert [step_each(restored, [0, 0])[0].episode for _ in range(3)] == [None, None, Episode(3.0, 3, True, {})]


@pytest.mark.parametrize(("env_id", "lost"), [("Counter", [0]), ("SavingCounter", [])])
def test_a_long_history_is_dropped_and_then_carried_state_needs_a_state_dict(env_id, lost, monkeypatch):
    monkeypatch.setattr(recorded, "MAX_HISTORY", 10)
    original = EnvPool(env_config(env_id), 1, 0)
    play(original, 20, 0)
    state = original.state_dict()
    assert len(state["envs"][0]["actions"]) == 2
    assert EnvPool(env_config(env_id), 1, 0).load_state_dict(state) == lost


def test_a_state_dict_must_be_plain_data(monkeypatch):
    monkeypatch.setattr(SavingCounter, "state_dict", lambda self: {"seen": {1, 2}})
    with pytest.raises(RunError, match=r"SavingCounter\.state_dict\(\) holds a set"):
        play(EnvPool(env_config("SavingCounter"), 1, 0), 3, 0)


def test_the_state_of_another_pool_is_refused():
    state = EnvPool(env_config("CartPole-v1"), 2, 0).state_dict()
    with pytest.raises(InputError, match="num_envs"):
        EnvPool(env_config("CartPole-v1"), 3, 0).load_state_dict(state)
