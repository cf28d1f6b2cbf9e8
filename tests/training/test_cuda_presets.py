"""The presets at their own sizes, where cuDNN and cuBLAS choose other kernels than for a tiny network."""

import signal

import pytest
import torch
from processes import exit_status, signal_at_step
from run_tools import assert_same_run, checkpoints, resume, run, series

from dqn_runner import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

PRESETS = ["nature", "rainbow", "r2d2", "der", "drq", "spr", "bbf", "btr", "desktop", "laptop"]
AGENTS = ["qr", "cvar", "munchausen", "bootstrapped bonus=rnd", "a2c", "pqn"]


def brief(preset, folder, more=""):
    return f"""
    env=breakout preset={preset} device=cuda num_envs=2 env.parallel=false total_steps=600 log_every=20
    buffer.capacity=2000 agent.learning_starts=400 agent.train_every=16 eval.episodes=1 eval.max_steps=10
    checkpoint.every=480 run_dir={folder} {more}
    """.split()


@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_passes_the_trial_of_its_graphs(tmp_path, preset, amp):
    found = train(brief(preset, tmp_path, f"amp={amp}"), quiet=True)
    assert "cannot be a CUDA graph" not in (tmp_path / "run.log").read_text()
    assert found["backend"] == "cuda_graphs"
    assert found["updates"] > 10


@pytest.mark.parametrize("preset", PRESETS)
def test_a_killed_run_resumes_exactly_in_another_process(tmp_path, preset):
    straight, killed = (brief(preset, tmp_path / name, "deterministic=true") for name in ("straight", "killed"))
    train(straight, quiet=True)
    assert exit_status(signal_at_step, killed, signal.SIGKILL, 270) == -signal.SIGKILL
    assert checkpoints(tmp_path / "killed") == [480]
    resume(tmp_path / "killed")
    assert_same_run(tmp_path / "killed", tmp_path / "straight")


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset != "r2d2"])  # sequences are not compiled
def test_a_compiled_preset_starts_as_the_plain_one(tmp_path, preset):
    for setting in ("true", "false"):
        train(brief(preset, tmp_path / setting, f"compile={setting}"), quiet=True)
    assert_same_start(tmp_path / "true", tmp_path / "false")


@pytest.mark.parametrize("agent", AGENTS)
def test_a_compiled_agent_starts_as_the_plain_one(tmp_path, agent):
    for setting in ("true", "false"):
        run(tmp_path / setting, f"agent={agent} device=cuda buffer.n_step=4 compile={setting}")
    assert_same_start(tmp_path / "true", tmp_path / "false")


def assert_same_start(compiled, plain):
    """Rounding leads the runs apart later."""
    log = (compiled / "run.log").read_text()
    assert "with torch.compile inside" in log
    assert "cannot be a CUDA graph" not in log
    for key in ("loss", "q_mean", "grad_norm"):
        assert series(compiled, key)[0][1] == pytest.approx(series(plain, key)[0][1], rel=0.02, abs=1e-3)
