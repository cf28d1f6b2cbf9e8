"""Any action space, and envs of the old gym package."""

import numpy as np
import pytest
from envs_for_tests import assert_same, env_config
from gymnasium import spaces
from run_tools import assert_resumes_exactly, run
from step_tools import action_sent, step_each

from dqn_runner import load_policy, train
from dqn_runner.cli import evaluate
from dqn_runner.envs.pool import EnvPool
from dqn_runner.errors import InputError

CONTROLS = spaces.Dict(fire=spaces.Discrete(2), turn=spaces.Box(-10, 10, (2,)))


def sent(space, **changes):
    pool = EnvPool(env_config("users_envs:Still-v0", kwargs={"actions": space}, **changes), 1, 0)
    actions = [action_sent(pool, i) for i in range(pool.spec.num_actions)]
    assert [pool.codec.action_index(action) for action in actions] == list(range(len(actions)))
    return actions


def test_bins_reach_both_bounds_of_each_axis():
    found = sent(spaces.Box(np.array([-2, 0], "f"), np.array([2, 1], "f")), action_bins=3)
    assert_same(found, [np.array([a, b], np.float32) for a in (-2, 0, 2) for b in (0, 0.5, 1)])
    assert [action.item() for action in sent(spaces.Box(0, 2, (1,), np.int64), action_bins=7)] == [0, 1, 2]
    assert len(sent(CONTROLS, action_bins=3)) == 18


def test_a_table_has_actions_as_the_env_takes_them():
    found = sent(CONTROLS, actions=[{"fire": 1}, {"turn": [0, -5]}])
    assert_same(found, [{"fire": 1, "turn": np.zeros(2, "f")}, {"fire": 0, "turn": np.array([0, -5], "f")}])
    assert sent(spaces.Discrete(9, start=-4), actions=[3, -4]) == [3, -4]
    assert_same(sent(spaces.Box(-1, 1, (1,)), actions=[-1, [0.5]]), [np.array([-1], "f"), np.array([0.5], "f")])
    assert sent(spaces.Text(4), actions=["up", "dn"]) == ["up", "dn"]
    assert sent(spaces.Tuple([spaces.Discrete(2)] * 2)) == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_the_envs_mask_follows_the_table():
    cfg = env_config(
        "users_envs:Still-v0", kwargs={"actions": spaces.Discrete(4)}, actions=[3, 2, 1, 0], action_mask=True
    )
    assert EnvPool(cfg, 1, 0).frame(0)["action_mask"].tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("space", "changes", "reason"),
    [
        (spaces.Box(-1, 1), {}, r"env\.action_bins=7.*env\.actions"),
        (spaces.Box(-np.inf, 1), {"action_bins": 3}, r"needs a bounded Box.*env\.actions"),
        (spaces.Box(-1, 1, (30,)), {"action_bins": 9}, "more than 65,536 combinations"),
        (spaces.Discrete(2), {"action_bins": 3}, "cuts up a Box"),
        (spaces.Discrete(2), {"actions": [0, 2]}, r"actions\[1\] is 2, which is not in"),
        (spaces.Discrete(2), {"actions": [0.5]}, "not in"),
        (CONTROLS, {"actions": [{"fier": 1}]}, "Did you mean fire"),
        (CONTROLS, {"actions": [{"turn": [1, 2, 3]}]}, r"actions\[0\]\.turn"),
        (CONTROLS, {"actions": [{}], "action_bins": 2}, "Keep one"),
    ],
)
def test_refusals(space, changes, reason):
    with pytest.raises(InputError, match=reason):
        sent(space, **changes)


def test_a_binned_policy_plays_the_env_itself_and_its_traces_are_read(tmp_path):
    options = "env.id=Pendulum-v1 env.action_bins=5"
    run(tmp_path / "run", options)
    policy = load_policy(tmp_path / "run")
    env = policy.make_env()
    assert policy.act(env.reset(seed=0)[0]) in env.action_space == spaces.Box(-2, 2)
    flags = ["--epsilon", "1", "--record", str(tmp_path / "traces"), "--video", str(tmp_path / "clip.gif")]
    assert evaluate.main([str(tmp_path / "run"), *flags]) == 0
    run(tmp_path / "next", options, f"buffer.preload={tmp_path / 'traces'}")
    assert "Preloaded 12 steps" in (tmp_path / "next/run.log").read_text()


@pytest.mark.parametrize(("name", "truncated"), [("Countdown", False), ("CutOff", True)])
def test_an_old_env_keeps_its_kind_of_end_and_resumes(tmp_path, name, truncated):
    pool = EnvPool(env_config(f"old_gym_envs:{name}-v0", legacy=True), 1, 0)
    ended = [step for _ in range(9) for step in step_each(pool, [0]) if step.episode]
    assert {(step.episode.truncated, step.terminal) for step in ended} == {(truncated, not truncated)}
    options = f"env.id=old_gym_envs:{name}-v0 env.legacy=true"
    assert_resumes_exactly(tmp_path, options, stop_at=33)


def test_an_old_id_names_the_key():
    with pytest.raises(InputError, match=r"env\.legacy=true"):
        EnvPool(env_config("old_gym_envs:Countdown-v0"), 1, 0)
    with pytest.raises(InputError, match="needs MineRL"):
        train(["env=minerl"])


def test_minerls_settings_learn_a_stand_in(tmp_path):
    """Going straight on scores 2.5, and the best policy about 8.7."""
    typed = (
        "env=minerl env.id=old_gym_envs:Navigate-v0 network=small_cnn network.hidden=[32] total_steps=2500 threads=1"
    )
    typed += " exploration.steps=1500 agent.learning_starts=200 agent.target_every=100 agent.gamma=0.8 buffer.n_step=1"
    summary = train([*typed.split(), "optimizer.lr=3e-3", "eval.episodes=30", f"run_dir={tmp_path}"], quiet=True)
    assert summary["eval_return_mean"] > 5
