"""The fixed lag of `overlap`, beside a plain statement of it."""

import threading
import time
from itertools import pairwise

import pytest
import torch
from run_tools import advance, assert_resumes_exactly, assert_same_run, resume, run, summary

from dqn_runner.envs.workers import Workers
from dqn_runner.errors import InputError, RunError
from dqn_runner.learning.collector import Collector
from dqn_runner.learning.overlap import OverlappedLearner

SCREENS = "env.id=toy_envs:Screens-v0 network=small_cnn threads=2"
VARIANTS = [
    f"{SCREENS} buffer=[prioritized,nstep,compressed] num_envs=3 agent.target_tau=0.5",
    f"{SCREENS} preset=rainbow",
    f"{SCREENS} exploration=param_noise agent=munchausen",
    "overlap=true threads=2 network.normalize=false agent=iqn buffer=prioritized agent.train_every=16 agent.updates=11",
]


def test_the_actor_is_one_round_of_updates_behind(build):
    loop = build("overlap=true agent.updates=2")
    advance(loop, 20)
    for step in range(24, 60, 4):
        before, updates = loop.learner.weights.flat.clone(), loop.updates
        advance(loop, step)
        assert loop.updates == updates + 2
        assert torch.equal(loop.learner.acting.flat, before)
        assert not torch.equal(loop.learner.weights.flat, before)


def test_workers_step_while_batches_are_drawn_and_change_nothing(tmp_path, monkeypatch):
    options, stepping = f"{SCREENS} buffer=prioritized num_envs=2", []
    run(tmp_path / "here", options)
    start, finish, sample = Workers.start_step, Workers.step, OverlappedLearner._sample
    monkeypatch.setattr(Workers, "start_step", lambda self: (stepping.append("start"), start(self))[1])
    monkeypatch.setattr(Workers, "step", lambda self: (finish(self), stepping.append("finish"))[0])
    monkeypatch.setattr(OverlappedLearner, "_sample", lambda *given: (stepping.append("draw"), sample(*given))[1])
    run(tmp_path / "workers", options, "env.parallel=true")
    assert_same_run(tmp_path / "workers", tmp_path / "here")
    assert ("start", "draw") in pairwise(stepping)


def test_with_random_actions_it_learns_what_the_plain_loop_does(tmp_path):
    for setting in ("auto", "false"):
        run(tmp_path / setting, SCREENS, f"overlap={setting} exploration.end=1")
    assert "beside the updates" in (tmp_path / "auto/run.log").read_text()
    assert_same_run(tmp_path / "auto", tmp_path / "false")


@pytest.mark.parametrize("options", VARIANTS)
def test_which_thread_is_quicker_changes_nothing(tmp_path, monkeypatch, options):
    run(tmp_path / "alone", options, "threads=1")
    for name, (owner, method) in {"envs": (Collector, "collect"), "learner": (OverlappedLearner, "_update")}.items():
        with monkeypatch.context() as patch:
            original, threads = getattr(owner, method), set()

            def slowly(*arguments, original=original, threads=threads):
                threads.add(threading.current_thread())
                time.sleep(0.003)
                return original(*arguments)

            patch.setattr(owner, method, slowly)
            run(tmp_path / name, options)
        assert_same_run(tmp_path / name, tmp_path / "alone")
    assert threads - {threading.current_thread()}


@pytest.mark.parametrize("options", VARIANTS)
def test_it_resumes_exactly(tmp_path, options):
    assert_resumes_exactly(tmp_path, options, 23 if "num_envs" in options else 67)


def test_it_may_be_switched_on_a_resume(tmp_path):
    run(tmp_path, "buffer=prioritized total_steps=40")
    resume(tmp_path, "overlap=true", "total_steps=80")
    assert resume(tmp_path, "overlap=false", "total_steps=120")["updates"] == 25


def test_a_users_loss_beside_a_users_env_stays_in_one_thread(tmp_path):
    run(tmp_path, SCREENS, "agent._target_=own_methods.Counting total_steps=30")
    assert "beside the updates" not in (tmp_path / "run.log").read_text()


def test_a_failure_in_the_other_thread_fails_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(OverlappedLearner, "_update", lambda *_: 1 / 0)
    with pytest.raises(RunError, match="ZeroDivisionError"):
        run(tmp_path, SCREENS)
    assert summary(tmp_path)["status"] == "failed"


def test_rollouts_refuse_it(tmp_path):
    with pytest.raises(InputError, match="overlap=true cannot apply"):
        run(tmp_path, "agent=pqn overlap=true")
