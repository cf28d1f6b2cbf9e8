"""Scores that can be trusted, on anyone's env and wrappers."""

import json

import numpy as np
import pytest
import users_envs
from run_tools import assert_same_run, resume, run, series, stopped, summary
from step_tools import step_each

from dqn_runner import load_policy
from dqn_runner.cli import evaluate
from dqn_runner.envs import recorded
from dqn_runner.errors import InputError, RunError

WAGE = "env.id=users_envs:Wage-v0"
LEARN = "total_steps=400 optimizer.lr=0.02 agent.batch_size=16 agent.train_every=2 exploration.steps=200 eval.every=100"


def guess(sign):
    return f"env.id=users_envs:Guess-v0 env.kwargs.sign={sign}"


def wrapped(*names, key="wrappers"):
    homes = {"N": "gymnasium.wrappers.", "C": "gymnasium.wrappers.", "F": "gymnasium.wrappers."}
    entries = (f"{{_target_:{'' if '.' in name.partition(',')[0] else homes[name[0]]}{name}}}" for name in names)
    return f"env.{key}=[{','.join(entries)}]"


def evaluated(folder, capsys, *words):
    capsys.readouterr()
    assert evaluate.main([str(folder), "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)


def scores(folder):
    logged = [value for key in ("episode_return", "eval_return_mean") for _, value in series(folder, key)]
    return {*logged, summary(folder)["eval_return_mean"]}


TWICE = "envs_for_tests.Affine,times:2"


@pytest.mark.parametrize(
    ("options", "score", "raw"),
    [
        ("env.kwargs.terms={wage:2} num_envs=2 env.kwargs.size=[2,3]", 10, None),
        ("env.kwargs.form=array", 50, None),
        (wrapped("NormalizeReward"), 50, None),
        (wrapped("users_envs.normalised"), 50, None),
        (wrapped("NormalizeReward", TWICE), 100, 50),
        (wrapped("ClipReward,max_reward:1") + " env.parallel=true", 5, 50),
        (wrapped(TWICE, key="train_wrappers"), 50, None),
        (wrapped(TWICE) + " " + wrapped(TWICE, "NormalizeReward", key="train_wrappers"), 100, 50),
    ],
)
def test_a_score_is_the_tasks_and_has_no_learning_aid(tmp_path, capsys, options, score, raw):
    ended = run(tmp_path, WAGE, options)
    assert capsys.readouterr().err.count("change the reward") == (raw is not None)
    assert scores(tmp_path) == {score}
    assert {value for _, value in series(tmp_path, "episode_raw_return")} == {raw} - {None}
    report = evaluated(tmp_path, capsys)
    assert (report["return_mean"], report.get("raw_return_mean"), ended.get("eval_raw_return_mean")) == (
        score,
        raw,
        raw,
    )
    env = load_policy(tmp_path).make_env()
    env.reset()
    assert 5 * env.step(0)[1] == score


def test_training_does_see_the_aids(build):
    trainer = build(WAGE, wrapped(TWICE, key="train_wrappers"))
    assert step_each(trainer.pool, [0])[0].reward == 20
    assert step_each(build(WAGE, wrapped("NormalizeReward")).pool, [0])[0].reward != 10


def test_an_aid_that_changes_observations_is_stopped(tmp_path):
    with pytest.raises(RunError, match=r"train_wrappers change observations"):
        run(tmp_path / "a", WAGE, wrapped("users_envs.Halving", key="train_wrappers"))
    with pytest.raises(InputError, match="train_wrappers change the env's spaces"):
        run(tmp_path / "b", WAGE, wrapped("NormalizeObservation", key="train_wrappers"))


@pytest.mark.parametrize(
    ("sign", "options"),
    [
        ("pressure", wrapped("NormalizeObservation")),
        ("pressure", wrapped("users_envs.Centre")),
        ("pressure", "network.normalize=true"),
        ("tiny", "network.normalize=true compile=false env.frame_stack=2"),
        ("table", ""),
        ("dim_codes", "env.read_as.obs=codes"),
    ],
)
def test_every_evaluation_sees_what_training_did(tmp_path, capsys, sign, options):
    run(tmp_path, guess(sign), LEARN, options)
    assert [value for _, value in series(tmp_path, "eval_return_mean")][1:] == [1, 1, 1]
    assert {
        evaluated(tmp_path, capsys, "--seed", str(seed), *best)["return_mean"]
        for seed in range(4)
        for best in ([], ["--best"])
    } == {1}
    policy = load_policy(tmp_path)
    env, seen = policy.make_env(), set()
    for seed in range(20):
        obs, _ = env.reset(seed=seed)
        policy.reset()
        assert env.step(policy.act(obs))[1] == 1
        seen.add(obs.tobytes())
    assert len(seen) == 2, "the wrappers are frozen"


def test_a_frozen_wrapper_keeps_its_clock_running(tmp_path):
    run(tmp_path, WAGE, wrapped("users_envs.Centre"))
    env = load_policy(tmp_path).make_env()
    steps = np.array([env.reset()[0], *(env.step(0)[0] for _ in range(4))])
    assert steps[:, 1].tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(steps[:, 0], np.arange(5) - 2.5, atol=0.05)


def test_normalize_has_the_statistics_of_what_was_seen(build):
    trainer, seen = build("network.normalize=true num_envs=2 agent.train_every=0"), []
    for step in range(0, 200, 2):
        seen.extend(trainer.pool.obs["obs"][:, -1].copy())
        trainer.collector.collect(step)
    weights = trainer.network.state_dict()
    merged = np.array(seen[: weights["encoder.inputs.0.count"]])
    assert len(merged) > 170
    merged = np.vstack([merged.min(axis=0), merged.max(axis=0), merged])  # the sample always holds the extremes
    np.testing.assert_allclose(weights["encoder.inputs.0.mean"], merged.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(weights["encoder.inputs.0.gain"], 1 / merged.std(axis=0), rtol=0.01)


@pytest.mark.parametrize(
    "options",
    [
        "network.normalize=true num_envs=2 exploration=param_noise",
        f"{wrapped('NormalizeObservation', 'NormalizeReward', TWICE)} eval.env.max_episode_steps=7",
        "env.id=minigrid:MiniGrid-Empty-5x5-v0 env.max_episode_steps=9 "
        + wrapped("minigrid.wrappers.ImgObsWrapper", "minigrid.wrappers.ReseedWrapper,seeds:[1,2]")
        + " "
        + wrapped("minigrid.wrappers.ActionBonus", "minigrid.wrappers.PositionBonus", key="train_wrappers"),
    ],
)
def test_it_resumes_exactly_with_no_history_to_replay(tmp_path, monkeypatch, options):
    monkeypatch.setattr(recorded, "MAX_HISTORY", 0)
    run(tmp_path / "whole", options)
    with stopped(43):
        run(tmp_path / "cut", options)
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_eval_env_is_for_evaluation_alone(tmp_path, capsys):
    ended = run(tmp_path, WAGE, "env.kwargs.terms={wage:2} eval.env.kwargs.terms.wage=3")
    assert (ended["recent_return"], ended["eval_return_mean"]) == (10, 15)
    assert evaluated(tmp_path, capsys)["return_mean"] == 15
    assert evaluated(tmp_path, capsys, "env.kwargs.terms.wage=4")["return_mean"] == 20
    assert load_policy(tmp_path).make_env().unwrapped.wage == 3


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("eval.env.id=Acrobot-v1 eval.every=0", "was trained with"),
        ("eval.env.kwargs.size=3 eval.every=0", "cannot be built"),
        ("eval.env.sticky=0", "an Atari env"),
        ("eval.env.frame_stack=2", "cannot differ"),
        ("eval.env.max_episode_step=2", "Did you mean eval.env.max_episode_steps"),
        (guess("dimmed"), r"0\.\d, of dtype float32, but its space declares whole numbers of dtype uint8"),
        (guess("overflowing"), "holds 300, of dtype int64, .* uint8"),
        (guess("unscaled"), "holds 20., outside its space's range, 0 to 1"),
        ("env.id=users_envs:Licensed-v0", r"one at a time\. Set eval\.every=0"),
        ("env.id=users_envs:Licensed-v0 eval.every=0 num_envs=2", "Set num_envs=1"),
    ],
)
def test_refused_before_it_has_a_folder(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        run(tmp_path / "run", options)
    assert not (tmp_path / "run").exists()
    assert not users_envs.Licensed.holders


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (guess("fraction"), "outside its space"),
        (guess("unknown_code"), "holds 7, which is outside the range of its codes"),
        (f"{WAGE} env.kwargs.form=pair", "must be one number"),
        (f"{WAGE} env.kwargs.form=old env.max_episode_steps=9", r"four values\. Set env\.legacy=true"),
        ("env.id=users_envs:Maze-v0 env.kwargs.toll=3 buffer=her", "paid -3, but compute_reward gives 0"),
    ],
)
def test_a_broken_promise_stops_the_run_early(tmp_path, options, reason):
    with pytest.raises(RunError, match=reason):
        run(tmp_path, options)
    assert not list(tmp_path.glob("checkpoints/step_*"))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (guess("overshooting"), "has left the range"),
        (guess("unscaled") + " env.check_bounds=false env.parallel=true", "has left the range"),
        (guess("dim_codes"), "nothing above 2"),
        (
            "env=breakout env.id=ALE/Breakout-v5 network=small_cnn total_steps=2 "
            + wrapped("gymnasium.wrappers.MaxAndSkipObservation"),
            "16 frames",
        ),
    ],
)
def test_what_may_be_meant_gets_one_warning(tmp_path, capsys, options, said):
    assert run(tmp_path, options)["status"] == "finished"
    assert capsys.readouterr().err.count(said) == (tmp_path / "run.log").read_text().count(said) == 1


def test_the_advice_for_an_old_step_works(tmp_path):
    assert run(tmp_path, WAGE, "env.kwargs.form=old env.legacy=true")["eval_return_mean"] == 50


def test_an_env_with_one_instance_is_closed_before_it_is_evaluated(tmp_path):
    assert run(tmp_path, "env.id=users_envs:Licensed-v0 eval.every=0")["eval_return_mean"] == 50


def test_a_maze_with_an_unbatched_end_trains_and_its_success_is_logged(tmp_path):
    ended = run(tmp_path, "env.id=users_envs:Maze-v0 buffer=her", LEARN)
    assert ended["eval_success_rate"] == 1
    assert {value for _, value in series(tmp_path, "is_success")} == {0, 1}


@pytest.mark.parametrize(
    "options",
    [
        "env.id=Pong-v4 env.sticky=0 network=small_cnn",
        "env=breakout env.id=ALE/Breakout-v5 env.kwargs.obs_type=ram env.sticky=0",
    ],
)
def test_atari_by_any_id_and_from_ram(tmp_path, options):
    ended = run(tmp_path, options, "total_steps=28 eval.episodes=0")
    assert (ended["atari"]["sticky"], ended["updates"]) == (0, 2)


@pytest.mark.parametrize(
    "camera", ["FrameStackObservation,stack_size:4", "gymnasium.wrappers.ResizeObservation,shape:[42,42]"]
)
def test_a_wrapped_camera_trains_on_convolutions(tmp_path, camera):
    ended = run(tmp_path, guess("camera"), wrapped(camera), "total_steps=28")
    assert ended["updates"] == 2
    assert "): nature" in (tmp_path / "run.log").read_text()
