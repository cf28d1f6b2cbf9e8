"""Stopping and going on, in one process."""

from contextlib import nullcontext

import pytest
from run_tools import assert_same_run, checkpoints, contents, resume, run, series, stopped, summary

from dqn_runner.errors import InputError, RunError
from dqn_runner.networks.weights import Weights
from dqn_runner.storage.metrics import MetricsLog

BITS = "env.id=dqn_runner/BitFlip-v0 env.kwargs.bits=4"


@pytest.mark.parametrize(
    "options",
    [
        "agent=dqn exploration=piecewise compile=false optimizer=rmsprop optimizer.momentum=0.5 env.frame_stack=3",
        "agent=dqn exploration=constant optimizer=adamw optimizer.schedule.name=cosine optimizer.schedule.steps=99",
        "agent=c51 exploration=noisy buffer=[prioritized,nstep] network.dueling=true buffer.priority.beta_steps=99",
        "agent=qr exploration=exponential optimizer=sgd optimizer.momentum=0.5 agent.target_tau=0.3",
        "agent=cvar exploration=param_noise exploration.sigma=0.2 exploration.adapt_every=7 num_envs=2",
        "agent=dqn exploration=param_noise exploration.adapt_every=9 buffer=recurrent network.core_size=4",
        "agent=a2c num_envs=2 buffer.n_step=4 env.frame_stack=2 env.max_episode_steps=5",
        f"agent=cvar exploration=noisy {BITS} buffer=[her,recurrent] network.core=gru network.core_size=4",
        "env.id=envs_for_tests:Counter-v0 num_envs=2",  # it cannot be pickled, and counts its episodes
        "network._target_=own_classes.Regularised +network.width=6 exploration=param_noise",
        "network._target_=own_classes.Regularised +network.width=6 agent=a2c num_envs=2",
        "agent._target_=own_classes.Jittery +agent.jitter=0.5",
        "env.wrappers=[{_target_:own_classes.Fading,rate:0.99}]",
    ],
)
def test_a_run_stopped_twice_equals_a_straight_one(tmp_path, capsys, options):
    run(tmp_path / "straight", options)
    with stopped(13):
        run(tmp_path / "run", options)
    assert summary(tmp_path / "run")["status"] == "interrupted"
    with stopped(42):
        resume(tmp_path / "run")
    resume(tmp_path / "run")
    assert_same_run(tmp_path / "run", tmp_path / "straight")
    assert "not exact" not in capsys.readouterr().err


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("straight")
    run(folder)
    return folder


@pytest.mark.parametrize(("every", "step"), [(50, 50), (40, 40), (0, 120)])
def test_a_stop_during_an_evaluation(tmp_path, every, step):
    run(tmp_path / "straight", f"eval.every={every}")
    with stopped(3, evaluating=True):
        run(tmp_path / "run", f"eval.every={every}")
    assert (summary(tmp_path / "run")["status"], checkpoints(tmp_path / "run")[-1]) == ("interrupted", step)
    resume(tmp_path / "run")
    assert_same_run(tmp_path / "run", tmp_path / "straight")


@pytest.mark.parametrize("first", [33, 100])
def test_an_extended_run_equals_one_given_that_budget(tmp_path, straight, first):
    run(tmp_path, f"total_steps={first}")
    resume(tmp_path, "total_steps=120")
    assert_same_run(tmp_path, straight)
    epsilons = [value for _, value in series(tmp_path, "epsilon")]
    assert epsilons == sorted(epsilons, reverse=True)


def test_a_closing_evaluation_is_no_rival_for_an_extended_runs_best(tmp_path):
    assert run(tmp_path, "total_steps=30")["best_eval_return_mean"] is not None
    assert resume(tmp_path, "total_steps=120", "eval.episodes=0")["best_eval_return_mean"] is None
    assert not (tmp_path / "checkpoints" / "best.npz").exists()


def test_an_extension_that_failed_as_it_began_can_go_on(tmp_path, straight, monkeypatch):
    run(tmp_path, "total_steps=60")
    with monkeypatch.context() as patch:
        patch.setattr(MetricsLog, "__init__", lambda *_: 1 / 0)
        with pytest.raises(RunError):
            resume(tmp_path, "total_steps=120")
    resume(tmp_path)
    assert_same_run(tmp_path, straight)


def test_resuming_a_finished_run_changes_nothing(straight):
    before = contents(straight)
    assert resume(straight)["steps"] == 120
    with pytest.raises(InputError, match=r"env\.id cannot change"):
        resume(straight, "env.id=Acrobot-v1", "total_steps=200")
    assert contents(straight) == before


@pytest.mark.parametrize(("envs", "stops"), [(1, []), (4, [125, 126, 700])])
def test_ten_target_copies_in_5010_steps(tmp_path, monkeypatch, envs, stops):
    copies = []
    monkeypatch.setattr(Weights, "follow", lambda *_: copies.append(1))
    options = f"num_envs={envs} total_steps=5010 agent.train_every=10 agent.target_every=501 eval.every=0"
    for turn, call in enumerate([*stops, None]):
        with stopped(call) if call else nullcontext():
            resume(tmp_path) if turn else run(tmp_path, options, "checkpoint.every=0 log_every=0")
    assert (len(copies), summary(tmp_path)["updates"]) == (10, 499)


@pytest.mark.parametrize(
    "options", ["buffer=uniform", f"{BITS} buffer=[prioritized,her,recurrent] network.core_size=4"]
)
def test_with_no_saved_replay_it_refills_at_the_usual_rate(tmp_path, capsys, options):
    before = run(tmp_path, options, "checkpoint.replay=false total_steps=60")["updates"]
    assert not list(tmp_path.glob("checkpoints/replay/*"))
    assert 14 <= resume(tmp_path, "total_steps=120")["updates"] - before <= 15
    assert "no replay" in capsys.readouterr().err
    fill = dict(series(tmp_path, "replay_fill"))
    assert fill[80] < fill[60]


@pytest.mark.parametrize("options", ["buffer=nstep", "agent=a2c buffer.n_step=5", "checkpoint.replay=false"])
def test_an_env_that_cannot_be_restored_begins_a_new_episode(tmp_path, capsys, options):
    with stopped(13):
        run(tmp_path, "env.id=envs_for_tests:Unrepeatable-v0 env.kwargs.length=10 num_envs=2", options)
    assert resume(tmp_path)["status"] == "finished"
    assert "2 env(s) did not come back" in capsys.readouterr().err
    assert series(tmp_path, "episode_length")[:4] == [(19, 10), (20, 10), (45, 10), (46, 10)]


def test_envs_in_workers_give_the_same_run(tmp_path):
    run(tmp_path / "series", "num_envs=3")
    with stopped(11):
        run(tmp_path / "run", "num_envs=3")
    resume(tmp_path / "run", "env.parallel=true")
    assert_same_run(tmp_path / "run", tmp_path / "series")
