"""The GPU path as far as it can be tested with no GPU, and the choice of a device."""

import re
from contextlib import ExitStack, nullcontext

import pytest
import torch
from pretended_gpu import CUDA, PretendedGPU
from run_tools import advance, compose, run

from dqn_runner import train
from dqn_runner.agents.dqn import DQN
from dqn_runner.build import build_loop, build_network, build_pool
from dqn_runner.envs.spec import Field, Spec
from dqn_runner.errors import InputError, RunWarning
from dqn_runner.graphs import graph
from dqn_runner.learning import device as devices
from dqn_runner.learning.device import configured
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.networks.weights import Weights

SCREENS = "env.id=toy_envs:Everything-v0 env.action_mask=true num_envs=2 network.core_size=8 network.text=gru"
GOALS = f"{SCREENS} env.kwargs.goals=true"
VECTOR = Spec((Field("v", "vector", (4,), "float32"),), (2,))
SCREEN = Spec((Field("s", "image", (1, 84, 84), "uint8", stack=4),), (2,))
ROLLOUTS = "buffer.n_step=5 num_envs=2"


def turns(options):
    """Train on the pretended device. Returns what happens after each of the later steps of the envs, up to the next."""
    config = compose(options, "exploration.steps=1 exploration.end=0.001" if "exploration=" not in options else "")
    with ExitStack() as cleanup, PretendedGPU() as gpu:
        loop = build_loop(config, 0, build_pool(config, 0, cleanup), CUDA, cleanup)
        assert loop.network.device == CUDA
        loop.start()
        advance(loop, 30)
        for owner, method in ((loop.pool, "finish_step"), (loop.learner, "_update")):
            setattr(owner, method, logged(gpu, method, getattr(owner, method)))
        advance(loop, 50)
        assert gpu.calls > 100
        return [turn.strip(",") for turn in ",".join(gpu.log).split("finish_step")[1:-1] if "_update" in turn]


def logged(gpu, name, function):
    return lambda *arguments: gpu.log.append(name) or function(*arguments)


@pytest.mark.parametrize(
    "options",
    [
        *(f"agent={name}" for name in ("dqn", "c51", "qr", "cvar", "iqn", "munchausen")),
        f"agent=pqn agent.epochs=1 agent.minibatches=2 {ROLLOUTS}",
        "agent.squash=true optimizer=rmsprop exploration=noisy network.dueling=true",
        "exploration=param_noise optimizer=sgd buffer=nstep",
        "optimizer=adamw network._target_=graph_parts.Dropping buffer.device=cpu",
        f"{GOALS} buffer=[her,compressed] network=impala",
        f"{SCREENS} buffer=learned_her",
        f"{SCREENS} buffer=recurrent agent=qr",
        "buffer=recurrent network.core=gru",
        *("buffer=prioritized", f"{SCREENS} preset=r2d2", "preset=rainbow agent.updates=3"),
    ],
)
def test_an_act_and_an_update_are_a_graph_each_and_the_envs_step_without_waiting_for_the_update(options):
    found = turns(options)
    assert found
    for turn in found:
        assert re.search(r"replay(,wait cpu)+(,_update,replay)+$", turn)


def test_a_policy_gradient_acts_on_its_newest_weights():
    assert set(turns(f"agent=a2c {ROLLOUTS} network.normalize=false")) == {"_update,replay,replay,wait cpu"}


@pytest.mark.parametrize("options", ["buffer=prioritized", f"{SCREENS} preset=r2d2", "agent=cvar optimizer=sgd"])
def test_plain_pytorch_does_not_wait_for_its_updates_either(options):
    assert {turn.rpartition(",")[2] for turn in turns(f"{options} compile=false")} == {"_update"}


def test_without_overlap_priorities_are_set_at_once_and_the_actor_has_the_new_weights():
    found = turns("buffer=prioritized overlap=false network.normalize=false")
    assert set(found) == {"_update,replay,wait cpu,replay,wait cpu"}


def test_the_pretence_catches_mixing_and_waiting():
    with PretendedGPU() as gpu:
        there = torch.ones(3, device="cuda")
        with pytest.raises(RuntimeError, match="two devices"):
            there * 2 + torch.ones(3)
        with pytest.raises(TypeError, match="NumPy"):
            there.view(1, 3).numpy()
        assert float(there[there > 0].sum()) == 3
        torch.ones(3).to("cuda")
    assert gpu.waits == ["__getitem__", "__float__", "copy from the host"]


def frozen_value(monkeypatch):
    """The learning rate reaches the optimizer as a Python number."""
    apply = Optimizer.apply
    monkeypatch.setattr(Optimizer, "apply", lambda self, lr, count: apply(self, self.planted, count))
    schedule = Optimizer.schedule
    monkeypatch.setattr(
        Optimizer,
        "schedule",
        lambda self, step: setattr(self, "planted", self.learning_rate(step)) or schedule(self, step),
    )


def moved_tensor(monkeypatch):
    """The target network takes new tensors, where it should be written to."""

    def follow(self, other, tau):
        for mine, theirs in zip(self.parameters, other.parameters, strict=True):
            mine.data = theirs.data.clone()

    monkeypatch.setattr(Weights, "follow", follow)


def wait(monkeypatch):
    """The optimizer looks at the gradient, and nothing looks for waits before the capture."""
    apply = Optimizer.apply
    monkeypatch.setattr(Optimizer, "apply", lambda self, *given: float(self.gradient[0]) * 0 + apply(self, *given))
    monkeypatch.setattr(graph, "_refusing_waits", lambda strict: nullcontext())


@pytest.mark.parametrize("plant", [lambda _: None, frozen_value, moved_tensor, wait])
def test_the_pretence_catches_a_planted_fault(tmp_path, monkeypatch, plant):
    """As test_cuda.py would: the run is not plain PyTorch's, or has no graphs. Its own check misses the first two."""
    plant(monkeypatch)
    with PretendedGPU():
        graphs, plain = (
            run(tmp_path / setting, f"device=cuda compile={setting} optimizer=sgd optimizer.schedule.name=linear")
            for setting in ("auto", "false")
        )
    assert (graphs["weights_sha256"] != plain["weights_sha256"]) == (plant in (frozen_value, moved_tensor))
    assert (graphs["backend"] != "cuda_graphs") == (plant is wait)


def test_a_patched_built_in_agent_is_not_captured(tmp_path, monkeypatch):
    loss = DQN.loss
    monkeypatch.setattr(DQN, "loss", lambda self, batch: loss(self, batch))
    with PretendedGPU():
        assert run(tmp_path, "device=cuda total_steps=30")["backend"] == "torch"


def test_the_desktop_preset_trains_through_graphs(tmp_path):
    typed = "num_envs=4 total_steps=96 buffer.capacity=400 agent.batch_size=4 agent.learning_starts=32 eval.max_steps=3"
    with PretendedGPU():
        found = train(
            ["env=pong", "preset=desktop", *typed.split(), "eval.episodes=2", f"run_dir={tmp_path}"], quiet=True
        )
    assert (found["backend"], found["threads"], found["updates"]) == ("cuda_graphs", 1, 2)


@pytest.mark.parametrize(
    ("device", "screens", "inside"), [("cuda", True, True), ("cuda", False, False), ("cpu", True, False)]
)
def test_only_screens_on_cuda_are_multiplied_in_tf32(device, screens, inside):
    with PretendedGPU(), configured(torch.device(device), 1, False, screens=screens):
        assert torch.backends.cuda.matmul.allow_tf32 == inside
    assert torch.get_float32_matmul_precision() == "highest"


@pytest.mark.parametrize(
    ("options", "backend"),
    [("", "kernels"), ("compile=false", "torch"), ("buffer=recurrent buffer.device=cpu", "torch")],
)
def test_the_summary_names_the_back_end(tmp_path, options, backend):
    assert run(tmp_path, options, "total_steps=30")["backend"] == backend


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
