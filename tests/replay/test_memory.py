import re

import numpy as np
import psutil
import pytest
from replay_tools import make_replay, play
from run_tools import compose, run

from dqn_runner.envs.spec import Field, Spec
from dqn_runner.errors import InputError
from dqn_runner.replay import memory

ATARI = Spec((Field("x", "image", (1, 84, 84), "uint8", stack=4, scale=255),), (4,))


def test_a_million_atari_steps_fit_in_7_2_gb():
    config = compose("buffer=[prioritized,nstep]").buffer
    assert 84 * 84 < memory.row_bytes(config, ATARI, {}, 0) <= 7200


def test_memory_is_taken_only_as_the_replay_fills():
    before = psutil.Process().memory_info().rss
    replay = make_replay(ATARI, capacity=100_000)
    play(replay, [{"x": np.ones((1, 84, 84), np.uint8)}] * 10)
    assert psutil.Process().memory_info().rss - before < 350e6  # half of its full size


def test_a_replay_that_is_too_large_is_refused_with_one_that_fits(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**6)
    with pytest.raises(InputError, match=r"needs 3\.7 GB") as refusal:
        run(tmp_path / "run", "buffer.capacity=1e8")
    assert not (tmp_path / "run").exists()
    advice = re.search(r"Set (buffer.capacity=\d+)", str(refusal.value))[1]
    assert run(tmp_path / "run", advice)["status"] == "finished"


def test_a_replay_that_is_too_small_is_refused_with_one_that_works(tmp_path):
    options = "buffer=[recurrent,nstep] num_envs=2 env.frame_stack=2 network.core_size=4"
    with pytest.raises(InputError, match="cannot hold one window") as refusal:
        run(tmp_path, options, "buffer.capacity=10")
    smallest = re.search(r"Set it to (\d+)", str(refusal.value))[1]
    assert run(tmp_path, options, f"buffer.capacity={smallest}")["updates"] > 0
