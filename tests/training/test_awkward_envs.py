"""What is trained, scored and exported is the env as its author meant it."""

import json

import numpy as np
import onnxruntime
import pytest
from awkward_envs import Detour, Sorter, named
from run_tools import assert_resumes_exactly, resume, run, series, stopped

from dqn_runner import load_policy
from dqn_runner.cli import evaluate, export
from dqn_runner.envs import recorded
from dqn_runner.errors import InputError, RunnerError

LEARNS = """
total_steps=2500 buffer.capacity=3000 network.hidden=[32] agent.batch_size=32 agent.train_every=1 agent.gamma=0.9
exploration.steps=1500 eval.every=0 eval.episodes=30 checkpoint.every=0 log_every=0
"""
SORTS = f"{LEARNS} {named('Sorter')} env.kwargs.zero=500 network.normalize=false"
NORMALISED = "env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}]"


def returns(folder):
    return {value for _, value in series(folder, "episode_return")}


def test_a_wrapper_with_no_state_dict_is_evaluated_as_it_was_trained(tmp_path, capsys):
    assert run(tmp_path, SORTS, "env.wrappers=[{_target_:awkward_envs.Tare}]")["eval_return_mean"] == 1
    evaluate.main([str(tmp_path), "--json"])
    assert json.loads(capsys.readouterr().out)["return_mean"] == 1

    assert export.main([str(tmp_path), str(tmp_path / "policy.onnx")]) == 2
    assert "The wrapper Tare changes observations by what it has learned" in capsys.readouterr().err
    assert not export.main([str(tmp_path), str(tmp_path / "policy.onnx"), "--wrapped"])


def test_what_a_reset_zeroes_is_not_frozen(tmp_path):
    run(tmp_path, named("Still"), "env.kwargs.length=7 env.wrappers=[{_target_:awkward_envs.Odometer}]")
    env = load_policy(tmp_path).make_env()
    for _ in range(2):
        env.reset()
        assert [env.step(0)[0].item() for _ in range(3)] == [1, 2, 3]


def test_a_normalisers_statistics_reach_a_later_run_and_a_graph(tmp_path):
    run(first := tmp_path / "first", SORTS, NORMALISED)
    later = f"init_from={first} env.kwargs.first=2 total_steps=60 agent.train_every=0"
    assert run(tmp_path / "later", SORTS, NORMALISED, later)["eval_return_mean"] == 1
    with pytest.raises(InputError, match="trained under NormalizeObservation"):
        run(tmp_path / "bare", SORTS, later)

    export.main([str(first), str(path := tmp_path / "policy.onnx")])
    raw = np.stack([Sorter(zero=500).reading(kind) for kind in range(3)])
    (values,), policy = onnxruntime.InferenceSession(path).run(None, {"obs": raw}), load_policy(first)
    assert values.argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(values, [policy.q_values(policy.make_env().observation(x)) for x in raw], atol=1e-4)


@pytest.mark.parametrize(("key", "logged"), [("train_wrappers", "episode_return"), ("wrappers", "episode_raw_return")])
def test_a_games_score_is_over_all_its_lives(tmp_path, capsys, key, logged):
    run(tmp_path, named("Cat"), f"env.{key}=[{{_target_:awkward_envs.LifeByLife}}]")
    assert {value for _, value in series(tmp_path, logged)} == {12}
    assert ("env.life_loss" in capsys.readouterr().err) == (key == "wrappers")


def test_an_env_that_samples_its_spaces_follows_the_seed(tmp_path):
    assert_resumes_exactly(tmp_path, named("Raffle"), 70)
    assert len(returns(tmp_path / "whole")) == 120


@pytest.mark.parametrize(
    ("mask", "options"),
    [
        ("[[0,1],[1,0]]", ""),
        ("[0,1,1,0]", "env.action_mask=axes"),
        ("[0,0,1,0]", "env.action_mask=combinations"),
        ("[0,1,1,0,0]", "env.kwargs.sizes=[2,3]"),
        ("[[0,1],[1,0,0]]", "env.kwargs.sizes=[2,3]"),
        ("[0,0,0,1,0,0]", "env.kwargs.sizes=[2,3]"),
    ],
)
def test_a_mask_of_either_layout_is_obeyed(tmp_path, mask, options):
    result = run(tmp_path, named("Dials"), f"env.action_mask=true env.kwargs.mask={mask}", options)
    assert returns(tmp_path) == {result["eval_return_mean"]} == {1}


def test_a_mask_that_can_be_read_both_ways_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"env\.action_mask=axes"):
        run(tmp_path, named("Dials"), "env.action_mask=true env.kwargs.mask=[0,1,1,0]")


def test_an_env_that_restarts_by_itself_bootstraps_from_its_real_end(tmp_path):
    run(tmp_path, LEARNS, named("Slide"))
    np.testing.assert_allclose(load_policy(tmp_path).q_values(0), 1, atol=0.1)


@pytest.mark.parametrize("options", ["", "num_envs=4 eval.every=0"])
def test_instances_that_share_state_are_stopped(tmp_path, options):
    with pytest.raises(RunnerError, match=r"share state, in Queue\.served"):
        run(tmp_path, named("Queue"), options)


def test_one_such_instance_at_a_time_is_fine(tmp_path):
    assert run(tmp_path, named("Queue"), "eval.every=0 eval.max_steps=50")["eval_return_mean"] == 20
    assert returns(tmp_path) == {20}


def test_a_resume_past_the_history_says_what_would_make_it_exact(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(recorded, "MAX_HISTORY", 30)
    with stopped(70):
        run(tmp_path, named("Veteran"), "env.kwargs.length=4")
    resume(tmp_path)
    assert "This resume is not exact" in capsys.readouterr().err


def test_a_box2d_world_does_not_outlive_its_episode(tmp_path):
    assert_resumes_exactly(tmp_path, "env.id=BipedalWalker-v3 env.action_bins=2 total_steps=500", 380)


def test_reset_options_reach_training_and_evaluation(tmp_path):
    result = run(tmp_path, named("Doorman"), "env.reset_options.word=open-sesame")
    assert returns(tmp_path) == {result["eval_return_mean"]} == {1}


def test_another_policys_steps_are_not_summed_into_a_return(tmp_path):
    env, rng, steps = Detour(), np.random.default_rng(0), []
    while len(steps) < 2000:
        (obs, _), over = env.reset(), False
        while not over:
            after, reward, over, *_ = env.step(action := rng.integers(3))
            steps.append((obs, action, reward, over))
            obs = after
    names = "observations", "actions", "rewards", "terminations"
    np.savez(trace := tmp_path / "trace.npz", **dict(zip(names, zip(*steps, strict=True), strict=True)))
    run(tmp_path / "run", LEARNS, named("Detour"), f"buffer.preload={trace} total_steps=1000 buffer.capacity=9000")
    np.testing.assert_allclose(load_policy(tmp_path / "run").q_values(0), [1, 3.6, 3.6], atol=0.2)


def test_a_trace_under_d4rls_names_keeps_its_episodes_apart(tmp_path):
    episode = {"observations": [0, 1], "next_observations": [1, 1], "rewards": [1, 0], "terminals": [0, 0]}
    arrays = {name: np.tile(each, 900) for name, each in (episode | {"timeouts": [0, 1]}).items()}
    arrays["actions"] = np.random.default_rng(0).integers(2, size=1800)
    typed = f"{LEARNS} {named('Slide')} buffer.preload={tmp_path / 'trace.npz'} total_steps=1000 buffer.capacity=9000"
    np.savez(tmp_path / "trace.npz", **arrays)
    run(tmp_path / "run", typed)
    np.testing.assert_allclose(load_policy(tmp_path / "run").q_values(0), 1, atol=0.1)

    np.savez(tmp_path / "trace.npz", dones=arrays.pop("timeouts"), **arrays)
    with pytest.raises(InputError, match="'dones' would not be read"):
        run(tmp_path / "refused", typed)
