"""The GPU path as far as it can be tested with no GPU, and the choice of a device."""

from contextlib import ExitStack

import pytest
import torch
from pretended_gpu import CUDA, PretendedGPU
from run_tools import advance, compose

from dqn_runner.build import build_loop, build_network, build_pool
from dqn_runner.envs.spec import Field, Spec
from dqn_runner.errors import InputError, RunWarning
from dqn_runner.learning import device as devices
from dqn_runner.learning.methods import make_agent

SCREENS = "env.id=toy_envs:Everything-v0 env.action_mask=true num_envs=2 network.core_size=8 network.text=gru"
GOALS = f"{SCREENS} env.kwargs.goals=true"
VECTOR = Spec((Field("v", "vector", (4,), "float32"),), (2,))
SCREEN = Spec((Field("s", "image", (1, 84, 84), "uint8", stack=4),), (2,))
ROLLOUTS = "buffer.n_step=5 num_envs=2"


def waits_in_updates(options):
    """Train on the pretended device. Returns the waits inside each of the later updates."""
    config = compose(options, "exploration.steps=1 exploration.end=0.001" if "exploration=" not in options else "")
    with ExitStack() as cleanup, PretendedGPU() as gpu:
        loop = build_loop(config, 0, build_pool(config, 0, cleanup), CUDA, cleanup)
        assert loop.network.device == CUDA
        loop.start()
        advance(loop, 30)
        learn, found = loop.learner.learn, []

        def counted(*arguments):
            before, updates = len(gpu.waits), loop.updates
            learn(*arguments)
            found.extend([gpu.waits[before:]] * (loop.updates > updates))

        loop.learner.learn = counted
        advance(loop, 50)
        loop.metrics()
        assert found
        assert gpu.calls > 100
        return found


@pytest.mark.parametrize(
    "options",
    [
        *(f"agent={name}" for name in ("dqn", "c51", "qr", "cvar", "iqn", "munchausen")),
        f"agent=a2c {ROLLOUTS}",
        "agent.squash=true optimizer=rmsprop exploration=noisy network.dueling=true",
        "exploration=param_noise optimizer=sgd buffer=nstep",
        "overlap=true optimizer=adamw network._target_=own_classes.Regularised +network.width=6",
        f"{GOALS} buffer=[her,compressed] network=impala",
        f"{SCREENS} buffer=learned_her",
        f"{SCREENS} buffer=recurrent agent=qr",
        "buffer=recurrent network.core=gru",
    ],
)
def test_a_uniform_update_never_waits_for_the_device(options):
    assert not any(waits_in_updates(options))


@pytest.mark.parametrize("options", ["buffer=prioritized", f"{SCREENS} preset=r2d2", "preset=rainbow overlap=true"])
def test_a_prioritized_update_waits_only_for_its_errors(options):
    assert {tuple(waits) for waits in waits_in_updates(options)} == {("cpu",)}


def test_pqn_waits_once_a_rollout():
    assert waits_in_updates(f"agent=pqn {ROLLOUTS}") == [["cpu"]] * 2


def test_the_pretence_catches_mixing_and_waiting():
    with PretendedGPU() as gpu:
        there = torch.ones(3, device="cuda")
        with pytest.raises(RuntimeError, match="two devices"):
            there * 2 + torch.ones(3)
        with pytest.raises(TypeError, match="NumPy"):
            there.view(1, 3).numpy()
        assert float(there[there > 0].sum()) == 3
    assert gpu.waits == ["__getitem__", "__float__"]


@pytest.fixture
def machine(monkeypatch):
    def pretend(nvidia=False, seen=0, mps=False):
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(devices, "_has_nvidia_gpu", lambda: nvidia)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: seen > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: seen)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return pretend


def test_auto_takes_cuda_for_any_network_and_mps_for_images_alone(machine):
    machine(nvidia=True, seen=1)
    with PretendedGPU():
        assert devices.pick_device("auto", VECTOR).type == "cuda"
    machine(mps=True)
    assert [devices.pick_device("auto", spec).type for spec in (VECTOR, SCREEN)] == ["cpu", "mps"]


@pytest.mark.parametrize(("seen", "cause"), [(0, "sees 0 CUDA"), (1, "cannot run on it .no kernel image")])
def test_a_gpu_that_this_pytorch_cannot_use_is_named(machine, monkeypatch, seen, cause):
    def no_kernel(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    machine(nvidia=True, seen=seen)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.warns(RunWarning, match=f"has an NVIDIA GPU, but .*{cause}"):
        assert devices.pick_device("auto", SCREEN).type == "cpu"
    with pytest.raises(InputError, match=cause):
        devices.pick_device("cuda", SCREEN)


@pytest.mark.parametrize(
    ("options", "spec", "faster"),
    [("", VECTOR, True), ("network.hidden=[2048,2048] agent.batch_size=64", VECTOR, False), ("", SCREEN, False)],
)
def test_the_cpu_is_advised_for_small_networks(options, spec, faster):
    config = compose(options)
    assert devices.cpu_is_likely_faster(config, spec, build_network(config, spec, make_agent(config.agent))) == faster
