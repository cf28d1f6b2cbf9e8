import numpy as np
import pytest
import torch
from run_tools import advance, assert_same_run, resume, run, series, stopped

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

SCREENS = "env.id=toy_envs:Everything-v0 env.action_mask=true num_envs=2 network.core_size=8 network.text=gru"
GOALS = f"{SCREENS} env.kwargs.goals=true"
VARIANTS = [
    "agent=dqn optimizer=rmsprop",
    f"{GOALS} agent=c51 network=impala buffer=[prioritized,nstep] network.dueling=true",
    f"{SCREENS} agent=qr buffer=[her,recurrent,prioritized]",
    f"{GOALS} agent=cvar exploration=param_noise optimizer=adamw",
    "agent=iqn",
    "agent=munchausen",
    f"{GOALS} agent=a2c optimizer=sgd",
]


@pytest.mark.parametrize(
    "options",
    [
        *VARIANTS,
        "exploration=noisy",
        "preset=rainbow overlap=true threads=2 network.normalize=false",
        "network._target_=own_classes.Regularised +network.width=6",
        f"{SCREENS} buffer=recurrent amp=true",
        f"{GOALS} buffer=prioritized compile=true amp=true",
    ],
)
def test_a_deterministic_run_resumes_exactly(tmp_path, options):
    run(tmp_path / "straight", options, "device=cuda deterministic=true")
    with stopped(33):
        run(tmp_path / "run", options, "device=cuda deterministic=true")
    resume(tmp_path / "run")
    assert_same_run(tmp_path / "run", tmp_path / "straight")


@pytest.mark.parametrize("options", VARIANTS)
def test_the_gradient_agrees_with_the_cpus(build, options):
    cpu, cuda = (build(options, f"device={device} compile=false buffer.n_step=5") for device in ("cpu", "cuda"))
    cpu.learner.learn = lambda *_: None
    advance(cpu, 10 if "a2c" in options else 40)
    batch = cpu.learner.memory.take()[0] if "a2c" in options else cpu.learner.memory.sample(16, 0)[0]
    cuda.network.load_state_dict(cpu.network.state_dict())  # only one side has played
    for each in (cpu, cuda):
        for stream in each.streams.values():
            stream.rng = np.random.default_rng(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = [(*each.learner.gradient(batch, 0)[:3], each.learner.gradient.flat) for each in (cpu, cuda)]
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4, check_device=False)


@pytest.mark.parametrize("faster", ["compile=true", "amp=true"])
def test_cuda_graphs_and_mixed_precision_follow_plain_training(tmp_path, faster):
    """Every action is random, so that both runs see the same steps."""
    for name, options in {"plain": "compile=false", "faster": faster}.items():
        run(tmp_path / name, GOALS, "device=cuda exploration.start=1 exploration.end=1 optimizer=sgd", options)
    plain, found = (dict(series(tmp_path / name, "loss")) for name in ("plain", "faster"))
    assert found == pytest.approx(plain, rel=0.05)


def test_a_run_moves_between_devices(tmp_path):
    run(tmp_path, "device=cuda total_steps=40 exploration=param_noise")
    assert resume(tmp_path, "device=cpu", "total_steps=80")["device"] == "cpu"
    assert resume(tmp_path, "device=cuda", "total_steps=120")["updates"] == 25
