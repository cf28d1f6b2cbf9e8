"""Worker processes, and ViZDoom's engine."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from envs_for_tests import assert_same, env_config
from step_tools import step_each

from dqn_runner.envs.pool import EnvPool
from dqn_runner.errors import InputError, RunError

PRELUDE = f"""
import signal, sys
sys.path[:] = {sys.path!r}
import gymnasium as gym
from dqn_runner.envs.pool import EnvPool
from envs_for_tests import Counter, env_config
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
"""


@contextmanager
def script(source, folder):
    """A user's script with no `__main__` guard, in a process group of its own."""
    (folder / "script.py").write_text(PRELUDE + source)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "script.py"], cwd=folder, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize(("env_id", "num_envs"), [("CartPole-v1", 5), ("ALE/Breakout-v5", 2)])
def test_parallel_equals_series(env_id, num_envs):
    series, parallel = (
        EnvPool(
            env_config(env_id, frame_stack=2, max_episode_steps=25, parallel=flag), num_envs, 3, render_mode="rgb_array"
        )
        for flag in (False, True)
    )
    with closing(series), closing(parallel):
        for t, actions in enumerate(np.random.default_rng(0).integers(2, size=(90, num_envs))):
            if t == 10:
                saved = series.state_dict()
            for pool in (series, parallel):
                if t == 20:
                    pool.abandon(num_envs - 1)
                if t == 40:
                    pool.reset(9)
                if t == 60:
                    assert pool.load_state_dict(saved) == []
            assert_same(step_each(parallel, actions), step_each(series, actions))
            assert_same(parallel.state_dict(), series.state_dict())
        assert_same(parallel.render(num_envs - 1), series.render(num_envs - 1))


def test_a_workers_failures_reach_the_parent():
    with pytest.raises(InputError, match="continuous"):
        EnvPool(env_config("Pendulum-v1", parallel=True), 1, 0)
    with closing(EnvPool(env_config("Faulty", kwargs={"at": 2}, parallel=True), 2, 0)) as pool:
        assert pool.step([0, 0]).rewards.tolist() == [1, 1]  # though its info cannot be pickled
        with pytest.raises(RunError, match=r"Env 0 .* step 2") as caught:
            pool.step([0, 0])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "envs_for_tests.py" in caught.value.__cause__.__notes__[0]
    pool = EnvPool(env_config("Faulty", kwargs={"fault": "exit", "at": 1}, parallel=True), 1, 0)
    with closing(pool), pytest.raises(RunError, match="exit status 7"):
        pool.step([0])


def test_workers_run_a_scripts_own_env_outlast_signals_and_die_with_it(tmp_path):
    source = """
from envs_for_tests import Faulty
class Mine(Faulty):
    pass
gym.register("Mine-v0", "__main__:Mine")
pool = EnvPool(env_config("Mine-v0", kwargs={"fault": "hang", "at": 2, "marker": "stuck"}, parallel=True), 2, 0)
print("ready")
input()
print(pool.step([0, 0]).rewards[1])
pool.step([0, 0])
"""
    with script(source, tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        workers = psutil.Process(process.pid).children()
        assert workers
        for number in (signal.SIGINT, signal.SIGTERM):
            os.killpg(process.pid, number)
        for worker in workers:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):  # the last is submitit's notice
                worker.send_signal(number)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "1.0\n"
        wait_until((tmp_path / "stuck").exists)
    wait_until(lambda: not any(map(alive, workers)))


def test_the_doom_engine_outlasts_signals_and_leaves_nothing_after_a_kill(tmp_path):
    source = """
pool = EnvPool(env_config("VizdoomBasic-v1"), 1, 0)
print("ready")
input()
print(sum(pool.step([0]).rewards[0] for _ in range(20)))
input()
"""
    with script(source, tmp_path) as process:
        assert process.stdout.readline() == "ready\n"
        children = psutil.Process(process.pid).children()
        (engine,) = (child for child in children if "doom" in child.name())
        files = [Path(engine.cwd())]
        if sys.platform == "linux":
            files += [Path(part.path) for part in engine.memory_maps() if part.path.startswith("/dev/shm/")]
        for number in (signal.SIGINT, signal.SIGTERM):
            os.killpg(process.pid, number)
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "-80.0\n"
    wait_until(lambda: not any(map(alive, children)))
    assert not any(path.exists() for path in files)
    assert [path.name for path in tmp_path.iterdir()] == ["script.py"]
