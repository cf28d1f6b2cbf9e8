"""Each test runs on a real CUDA device if there is one, and on the pretended one."""

import math

import numpy as np
import pytest
import torch
from pretended_gpu import PretendedGPU
from run_tools import advance, assert_same_run, resume, run, series, settings, stopped, summary

from dqn_runner import load_policy, train
from dqn_runner.cli.evaluate import main as dqn_eval
from dqn_runner.cli.run import main
from dqn_runner.errors import InputError
from dqn_runner.graphs.learning import GraphedUpdater
from dqn_runner.graphs.padding import padded
from dqn_runner.learning import frames

ON_CUDA = "device=cuda deterministic=true"
SCREENS = "env.id=toy_envs:Everything-v0 env.action_mask=true num_envs=2 network.core_size=8 network.text=gru"
GOALS = f"{SCREENS} env.kwargs.goals=true"
SEQUENCES = "buffer.sequence.length=4 buffer.sequence.burn_in=2"
VARIANTS = [
    "agent=dqn optimizer=rmsprop optimizer.momentum=0.5",
    f"{GOALS} agent=c51 network=impala buffer=[prioritized,nstep,compressed] network.dueling=true",
    f"{SCREENS} agent=qr buffer=[her,recurrent,prioritized] {SEQUENCES}",
    f"{GOALS} agent=cvar exploration=param_noise optimizer=adamw buffer=her",
    "agent=iqn exploration=ladder num_envs=3",
    "agent=munchausen buffer.device=cpu env.frame_stack=2",
    f"{GOALS} agent=a2c optimizer=sgd",
]
PICTURES = "env.id=envs_for_tests:Spaces-v0 env.kwargs.observation=tiny_image"
WHOLE_BATCHES = [
    *(options for options in VARIANTS if "recurrent" not in options),
    "preset=rainbow agent.train_every=8 agent.updates=10",
    "agent=pqn num_envs=4 buffer.n_step=4 agent.epochs=2 agent.squash=true",
    f"{SCREENS} buffer=learned_her network.text=ngrams overlap=false",
    "agent._target_=graph_parts.Pure network._target_=graph_parts.Dropping buffer=prioritized",
    f"{GOALS} agent._target_=own_parts.Foreseeing buffer=[her,nstep] agent.target_clock=updates agent.target_every=3",
    "exploration._target_=own_parts.Counting buffer.sampler._target_=own_parts.Ranked",
    f"{PICTURES} agent=spr agent.jumps=2 agent.augment=shift agent.resets.every=9 agent.acts_with_target=true",
    f"{PICTURES} agent=btr network=impala network.convolutions={{spectral_norm:true,pool:1}} network.dueling_streams=4",
    "agent=bootstrapped agent.members=3 bonus=rnd optimizer=adamw optimizer.decay_vectors=false",
    "env=pettingzoo env.id=classic/tictactoe-v3 agent=c51 num_envs=2 exploration.temperature=0.1",
]
PADDED = [
    f"{SCREENS} agent=qr buffer=[her,recurrent,prioritized] {SEQUENCES}",
    f"preset=r2d2 network.core=gru network.core_size=8 env.max_episode_steps=7 {SEQUENCES}",
    "buffer=recurrent network.core_size=8 buffer.sequence.length=3 buffer.sequence.burn_in=0 buffer.device=cpu",
    "agent=pqn env.vectorized=true num_envs=3 buffer.n_step=5 agent.epochs=1 env.max_episode_steps=4",
]


@pytest.fixture(autouse=True, params=["real", "pretended"])
def gpu(request):
    if request.param == "pretended":
        with PretendedGPU() as pretended:
            yield pretended
    elif torch.cuda.is_available():
        yield None
    else:
        pytest.skip("needs a CUDA device")


def log(folder):
    return (folder / "run.log").read_text()


def assert_graphed(folder):
    assert "cannot be a CUDA graph" not in log(folder)
    assert summary(folder)["backend"] == "cuda_graphs"


@pytest.mark.parametrize(
    "options",
    [
        *WHOLE_BATCHES,
        *PADDED,
        "network._target_=own_classes.Regularised +network.width=6 overlap=true",
        "eval.average=1 total_steps=200",
        f"{SCREENS} buffer=recurrent amp=true",
        f"{GOALS} buffer=prioritized compile=true amp=true",
    ],
)
def test_a_deterministic_run_resumes_exactly(tmp_path, options):
    run(tmp_path / "straight", options, ON_CUDA)
    with stopped(23):
        run(tmp_path / "run", options, ON_CUDA)
    resume(tmp_path / "run")
    assert_same_run(tmp_path / "run", tmp_path / "straight")
    if "own_classes" not in options:
        assert_graphed(tmp_path / "run")


@pytest.mark.parametrize("agent", ["cql", "bcq", "bc", "dqfd"])
def test_recordings_are_learned_by_graphs_as_by_plain_pytorch(tmp_path, agent):
    run(tmp_path / "run", "device=cpu")
    assert not dqn_eval([str(tmp_path / "run"), "--episodes", "12", "--epsilon", "1", "--record", str(tmp_path / "t")])
    source = "agent.pretrain=5 buffer.capacity=1000 buffer.preload" if agent == "dqfd" else "data.path"
    options = [*f"agent={agent} {source}={tmp_path / 't'} {ON_CUDA}".split(), "total_steps=60", "eval.episodes=1"]
    train([*options, f"run_dir={tmp_path / 'graphs'}"], quiet=True)
    train([*options, "compile=false", "buffer.device=cpu", f"run_dir={tmp_path / 'plain'}"], quiet=True)
    assert_graphed(tmp_path / "graphs")
    assert_same_run(tmp_path / "graphs", tmp_path / "plain")


def test_breakout_trains_logs_and_resumes_exactly(tmp_path):
    options = "env=breakout env.id=ALE/Breakout-v5 buffer=prioritized env.max_episode_steps=25 total_steps=80"
    assert main(settings(options, ON_CUDA, f"run_dir={tmp_path / 'straight'}")) == 0
    with stopped(50):
        run(tmp_path / "run", options, ON_CUDA)
    assert main([f"resume={tmp_path / 'run'}"]) == 0
    assert_same_run(tmp_path / "run", tmp_path / "straight")
    assert_graphed(tmp_path / "run")
    assert "its frames are on the GPU" in log(tmp_path / "run")


@pytest.mark.parametrize("options", WHOLE_BATCHES)
def test_graphs_make_the_run_that_plain_pytorch_makes(tmp_path, options):
    """The plain side also reads its frames from the host."""
    run(tmp_path / "graphs", options, ON_CUDA)
    assert run(tmp_path / "plain", options, ON_CUDA, "compile=false buffer.device=cpu")["backend"] == "torch"
    assert_graphed(tmp_path / "graphs")
    assert_same_run(tmp_path / "graphs", tmp_path / "plain")


@pytest.mark.parametrize("options", PADDED)
def test_padding_changes_no_update(tmp_path, monkeypatch, options):
    """Every action is random, so that both runs see the same steps."""
    shares = []

    def watched(batch, size, layout):
        shares.append(len(batch.actions) / size)
        return padded(batch, size, layout)

    monkeypatch.setattr("dqn_runner.graphs.learning.padded", watched)
    for name, more in {"graphs": "", "plain": "compile=false"}.items():
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            run(tmp_path / name, options, ON_CUDA, "exploration.start=1 exploration.end=1 optimizer=sgd", more)
    assert_graphed(tmp_path / "graphs")
    assert min(shares) < 1
    for key in ("loss", "q_mean", "grad_norm"):
        graphs, plain = (dict(series(tmp_path / name, key)) for name in ("graphs", "plain"))
        assert graphs == pytest.approx(plain, rel=2e-3, abs=1e-5)


@pytest.mark.parametrize("options", VARIANTS)
def test_the_gradient_agrees_with_the_cpus(build, options):
    options += " compile=false buffer.n_step=5 buffer.device=cpu"
    cpu, cuda = (build(options, f"device={device}") for device in ("cpu", "cuda"))
    cpu.learner.learn = lambda *_: None
    advance(cpu, 10 if "a2c" in options else 40)
    batch = cpu.learner.memory.take()[0] if "a2c" in options else cpu.learner.memory.sample(16, 0)[0]
    cuda.network.load_state_dict(cpu.network.state_dict())  # only one side has played
    for each in (cpu, cuda):
        for stream in each.streams.values():
            stream.rng = np.random.default_rng(0)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = [(*each.learner.gradient(batch, 0)[:3], each.learner.gradient.flat) for each in (cpu, cuda)]
    torch.testing.assert_close(found[0], tuple(x.cpu() for x in found[1]), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("faster", ["compile=auto", "compile=true", "amp=true"])
def test_without_deterministic_each_faster_way_follows_plain_training(tmp_path, faster):
    for name, options in {"plain": "compile=false", "faster": faster}.items():
        run(tmp_path / name, GOALS, "device=cuda exploration.start=1 exploration.end=1 optimizer=sgd", options)
    assert_graphed(tmp_path / "faster")
    plain, found = (dict(series(tmp_path / name, "loss")) for name in ("plain", "faster"))
    assert found == pytest.approx(plain, rel=0.05)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("agent._target_=graph_parts.Heir", "graph_parts.Heir"),
        ("agent._target_=own_methods.Counting", "own_methods.Counting"),
        ("network._target_=own_classes.Regularised +network.width=6", "own_classes.Regularised"),
    ],
)
def test_a_users_class_is_captured_only_if_it_says_so_itself(tmp_path, options, named):
    assert run(tmp_path, options, "device=cuda total_steps=40")["backend"] == "torch"
    assert f"no CUDA graph replays {named}, without capturable = True" in log(tmp_path)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ("Counting", "it changes Counting.calls"),
        ("Moving", "it changes Moving.mean"),
        ("Waiting", "it waits for the device"),
        ("Copying", "it waits for the device"),
        ("DrawingOnTheHost", "it draws random numbers on the host"),
        ("DrawingFromTheRng", "it draws from a stream's rng"),
        ("CountingElsewhere", "a replay gave another loss"),
        ("FailingInCapture", "its capture failed"),
    ],
)
def test_a_false_declaration_is_found_out_and_leaves_no_trace(tmp_path, agent, reason):
    options = f"agent._target_=graph_parts.{agent} network._target_=graph_parts.Dropping {ON_CUDA} total_steps=100"
    assert run(tmp_path / "auto", options)["backend"] == "torch"
    assert f"The update cannot be a CUDA graph: {reason}" in log(tmp_path / "auto")
    if agent != "CountingElsewhere":  # whose state is out of reach, as it is of a checkpoint's
        run(tmp_path / "plain", options, "compile=false")
        assert_same_run(tmp_path / "auto", tmp_path / "plain")


def test_a_replay_that_moves_the_weights_wrongly_is_found_out(tmp_path, monkeypatch):
    work = GraphedUpdater._work

    def faulty(self, sent):
        twice = 1 + torch.cuda.is_current_stream_capturing()
        return work(self, {**sent, "schedule": sent["schedule"] * twice})

    monkeypatch.setattr(GraphedUpdater, "_work", faulty)
    assert run(tmp_path, "device=cuda optimizer=sgd total_steps=40")["backend"] == "torch"
    assert "moved the weights otherwise" in log(tmp_path)


def test_frames_that_do_not_fit_stay_on_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "RESERVE_BYTES", 1 << 50)
    run(tmp_path / "auto", "device=cuda total_steps=40")
    assert "its frames stay on the host, as they do not fit" in log(tmp_path / "auto")
    assert_graphed(tmp_path / "auto")

    def out_of_memory(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(frames, "DeviceFrames", out_of_memory)
    with pytest.raises(InputError, match=r"buffer\.device=cuda, but the replay's frames need"):
        run(tmp_path / "typed", "device=cuda buffer.device=cuda")


def test_a_run_moves_between_devices(tmp_path):
    run(tmp_path, "device=cuda total_steps=40 exploration=param_noise buffer=prioritized")
    assert resume(tmp_path, "device=cpu", "total_steps=80")["backend"] == "kernels"
    assert resume(tmp_path, "device=cuda", "total_steps=120")["updates"] == 25


def test_a_policy_gives_the_same_values_on_the_gpu(tmp_path):
    run(tmp_path, "buffer=recurrent network.core_size=8 env.frame_stack=2 total_steps=40")
    cpu, cuda = (load_policy(tmp_path, device=device) for device in ("cpu", "cuda"))
    for t in range(5):
        obs = np.float32([math.sin(t), 0.1, -0.02 * t, 0.3])
        np.testing.assert_allclose(cuda.q_values(obs), cpu.q_values(obs), rtol=2e-2, atol=2e-3)


def test_a_vector_env_on_the_gpu_gets_its_actions_there(tmp_path):
    options = "env.id=vector_envs:Tracks-v0 env.kwargs.device=cuda env.kwargs.mode=SameStep num_envs=3"
    run(tmp_path, options, "device=cuda")
    assert_graphed(tmp_path)
