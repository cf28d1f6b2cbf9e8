"""Hooking into a run."""

import pytest
from own_methods import Tally
from run_tools import assert_same_run, checkpoints, resume, rows, run, scalars, series, settings, stopped, summary

from dqn_runner import load_policy, train
from dqn_runner.errors import InputError, RunError
from dqn_runner.extend import Callback

TALLY = "callbacks=[{_target_:own_methods.Tally}]"
DRAWING = "agent._target_=own_classes.Jittery agent.jitter=0.1 num_envs=2"


def run_with(folder, *callbacks, options=""):
    return train(settings(options, f"run_dir={folder}"), callbacks=callbacks, quiet=True)


def test_it_sees_each_line_once_and_changes_no_weight(tmp_path):
    tally = Tally()
    watched = run_with(tmp_path / "watched", tally, options=DRAWING)
    assert watched["weights_sha256"] == run(tmp_path / "alone", DRAWING)["weights_sha256"]
    assert tally.events == [("start", 0, 0), *rows(tmp_path / "alone"), ("end", "finished")]
    logged = series(tmp_path / "watched", "tally")
    assert len(logged) == len(rows(tmp_path / "alone"))
    assert [(step, value) for step, tag, value in scalars(tmp_path / "watched") if tag == "tally"] == logged


def test_its_policy_is_the_current_one_and_a_copy(tmp_path):
    class Keeper(Callback):
        def on_metrics(self, run, metrics):
            if run.step == 40:
                self.policy = run.policy()

    run_with(tmp_path, keeper := Keeper(), options="checkpoint.snapshot_every=40")
    saved = load_policy(tmp_path / "checkpoints/snapshots/step_0000000040.npz")
    assert keeper.policy.step == 40
    assert keeper.policy.q_values([0.1] * 4).tolist() == saved.q_values([0.1] * 4).tolist()


@pytest.mark.parametrize("evaluating", [False, True])
def test_its_state_resumes_exactly(tmp_path, evaluating):
    run(tmp_path / "whole", TALLY, DRAWING)
    with stopped(3 if evaluating else 27, evaluating):
        run(tmp_path / "cut", TALLY, DRAWING)
    assert (tmp_path / "cut/tally.txt").exists()
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_one_given_from_python_gets_its_state_back_or_is_missed(tmp_path, capsys):
    run_with(tmp_path, first := Tally())
    train([f"resume={tmp_path}", "total_steps=140"], callbacks=[second := Tally()], quiet=True)
    assert second.events[0] == ("start", 120, first.episodes)
    assert first.episodes > 0
    resume(tmp_path, "total_steps=160")
    assert "had a callback Tally, and goes on without it" in capsys.readouterr().err


def test_a_stop_falls_on_the_step_that_asked_and_outlasts_a_signal(tmp_path):
    options = "callbacks=[{_target_:own_methods.Tally,stop_after:3}] log_every=0 eval.every=0 total_steps=1000"
    ended = run(tmp_path / "whole", options)
    assert (ended["status"], ended["episodes"]) == ("finished", 3)
    assert ended["steps"] == series(tmp_path / "whole", "episode_return")[-1][0] == checkpoints(tmp_path / "whole")[-1]
    assert ended["eval_return_mean"] is not None
    with stopped(1, evaluating=True):
        run(tmp_path / "cut", options)
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert resume(tmp_path / "cut")["steps"] == ended["steps"]
    assert resume(tmp_path / "cut", "total_steps=150", "callbacks=[]")["steps"] == 150


def test_a_failure_is_named_and_the_run_is_saved_where_it_stood(tmp_path, monkeypatch):
    run(tmp_path / "whole", TALLY, "checkpoint.every=0")
    with monkeypatch.context() as broken:
        broken.setenv("OWN_METHODS_BROKEN", "")
        with pytest.raises(RunError, match=r"own_methods\.Tally failed in on_metrics\. KeyError: 'typo'"):
            run(tmp_path / "cut", TALLY, "checkpoint.every=0")
    assert summary(tmp_path / "cut")["status"] == "failed"
    assert checkpoints(tmp_path / "cut") == [summary(tmp_path / "cut")["steps"]]
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def made_of(**methods):
    return type("Mine", (Callback,), methods)()


@pytest.mark.parametrize(
    ("callback", "reason", "saved"),
    [
        (made_of(on_start=lambda self, run: run.log({"loss": 1})), "Mine failed in on_start.*cannot log 'loss'", []),
        (made_of(on_start=lambda self, run: run.log({"x": "1"})), "takes numbers", []),
        (made_of(on_metrics=lambda self: None), "Mine failed in on_metrics. TypeError", [4]),
        (made_of(on_end=lambda self, run, summary: 1 / 0), "Mine failed in on_end. ZeroDivisionError", [80, 120]),
        (made_of(state_dict=lambda self: {1}, load_state_dict=print), "Mine.state_dict.. holds a set", [40]),
    ],
)
def test_mistakes_while_running(tmp_path, callback, reason, saved):
    with pytest.raises(RunError, match=reason):
        run_with(tmp_path, callback, tally := Tally(), options="log_every=4")
    assert summary(tmp_path)["status"] == "failed"
    assert tally.events[-1][0] == "end"
    assert checkpoints(tmp_path) == saved


@pytest.mark.parametrize(
    ("callbacks", "options", "reason"),
    [
        ([Tally], "", r"Give Tally\(\)"),
        ([print], "", "is not a callback"),
        ([made_of(state_dict=dict)], "", "only one of state_dict and load_state_dict"),
        ([], "callbacks=[{patience:3}]", "needs a _target_"),
        ([], "callbacks=[{_target_:own_methods.Tally,patience:3}]", "own_methods.Tally cannot be built.*patience"),
    ],
)
def test_mistakes_at_the_start(tmp_path, callbacks, options, reason):
    with pytest.raises(InputError, match=reason):
        run_with(tmp_path / "run", *callbacks, options=options)
    assert not (tmp_path / "run").exists()


def test_a_misspelt_hook_is_pointed_out(tmp_path, capsys):
    run_with(tmp_path, made_of(on_metric=print))
    assert "Did you mean on_metrics?" in capsys.readouterr().err
