"""Real processes, killed and resumed, against runs that never stopped."""

import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from processes import copy_while_saving, exit_status, signal_at_step, signal_while_saving
from run_tools import assert_same_run, checkpoints, resume, run, scalars, series, settings, summary

STATUS = {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 143, signal.SIGINT: 130}
FETCH = """
env.id=dqn_runner/Fetch-v0 env.kwargs.size=4 env.kwargs.objects=2 env.kwargs.max_steps=8 num_envs=2 network.core_size=4
buffer.sequence.length=4 buffer.sequence.burn_in=2 buffer.n_step=2 agent.train_every=40 exploration.end=0.8
env.wrappers=[{_target_:own_classes.Grabbing}]
"""
DESCRIBER = """
buffer.describer.frames=1 buffer.describer.every=60 buffer.describer.updates=80 buffer.describer.lr=2e-3
buffer.describer.accuracy=0.1
"""
SCENES = {
    "several envs": (3, 1200, "buffer=[prioritized,nstep]"),
    "atari": (
        1,
        300,
        "env.id=ALE/Breakout-v5 env.sticky=0.25 env.noop_max=30 env.life_loss=true env.frame_stack=4 network=small_cnn "
        "env.clip_rewards=true exploration.end=0.8 agent.train_every=20 buffer=compressed eval.episodes=0",
    ),
    "her": (2, 400, f"{FETCH} buffer=[prioritized,nstep,her,recurrent,compressed]"),
    "learned_her": (2, 1000, f"{FETCH} buffer=[prioritized,nstep,learned_her,recurrent,compressed] {DESCRIBER}"),
}


@pytest.mark.parametrize("scene", [pytest.param(name, marks=[pytest.mark.slow] * ("her" in name)) for name in SCENES])
def test_signals_at_random_moments(tmp_path, scene):
    envs, steps, options = SCENES[scene]
    options = f"{options} num_envs={envs} total_steps={steps} checkpoint.every={steps // 10} eval.every={steps // 3}"
    folder, rng = tmp_path / "run", random.Random(scene)
    run(tmp_path / "straight", options)

    def command():
        return [f"resume={folder}"] if folder.exists() else settings(options, f"run_dir={folder}")

    for number, share in ((signal.SIGKILL, 0.75), (rng.choice([signal.SIGTERM, signal.SIGINT]), 0.1)):
        start, call = max(checkpoints(folder), default=0), round(steps / envs * share * rng.uniform(0.95, 1.05))
        assert exit_status(signal_at_step, command(), number, call) == STATUS[number]
        if number != signal.SIGKILL:
            assert summary(folder)["status"] == "interrupted"
            assert checkpoints(folder)[-1] == start + call * envs
    assert exit_status(signal_while_saving, command(), signal.SIGKILL, rng.randrange(8, 20)) == -signal.SIGKILL
    resume(folder)
    assert_same_run(folder, tmp_path / "straight")
    if "her" in scene:
        described = [count for step, count in series(folder, "hindsight_episodes") if step >= 0.7 * steps]
        assert 0 < described[0] < described[-1], "hindsight was in use before the first kill, and after it"


def test_a_kill_before_any_file_operation_of_a_save(tmp_path):
    """The saves are a run's first, one that replaces it, and one that drops a segment."""
    options = "total_steps=90 checkpoint.every=30 checkpoint.keep=1 buffer.capacity=25 eval.every=60"
    folder, copies = tmp_path / "run", tmp_path / "copies"
    assert exit_status(copy_while_saving, settings(options, f"run_dir={folder}"), folder, copies) == 0
    states = {frozenset(path.relative_to(copy) for path in copy.rglob("*")): copy for copy in sorted(copies.iterdir())}
    assert len(states) > 25
    for copy in states.values():
        resume(copy)
        assert_same_run(copy, folder)
        assert "Warning" not in (copy / "run.log").read_text()


def test_killed_between_checkpoints_each_step_has_one_value(tmp_path):
    options = settings("total_steps=2000 checkpoint.every=1000 eval.every=0 log_every=1", f"run_dir={tmp_path}")
    assert exit_status(signal_at_step, options, signal.SIGKILL, 1500) == -signal.SIGKILL
    assert checkpoints(tmp_path) == [1000]
    assert b'"step": 1100' in (tmp_path / "metrics.jsonl").read_bytes()
    resume(tmp_path)
    assert [step for step, _ in series(tmp_path, "epsilon")] == list(range(1, 2001))
    assert [step for step, tag, _ in scalars(tmp_path) if tag == "epsilon"] == list(range(1, 2001))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_a_save_lets_it_finish(tmp_path, number):
    options = settings("eval.episodes=0", f"run_dir={tmp_path}")
    assert exit_status(signal_while_saving, options, number, 8) == STATUS[number]
    assert (summary(tmp_path)["status"], checkpoints(tmp_path)) == ("interrupted", [40])


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_command_signalled_from_outside(tmp_path, number):
    folder, options = tmp_path / "run", "num_envs=2 checkpoint.every=100"
    command = [Path(sys.executable).with_name("dqn-run"), *settings(options, "total_steps=1e9", f"run_dir={folder}")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            while max(checkpoints(folder), default=0) < 300:
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(number)
            out, _ = process.communicate()
        finally:
            process.kill()
    assert process.returncode == STATUS[number]
    assert (f"Continue with: dqn-run resume={folder}" in out) == (number != signal.SIGKILL)
    budget = f"total_steps={checkpoints(folder)[-1] + 150}"
    resume(folder, budget)
    run(tmp_path / "straight", options, budget)
    assert_same_run(folder, tmp_path / "straight")
