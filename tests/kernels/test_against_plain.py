"""Each fast path beside the plain PyTorch one that it stands in for."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from run_tools import run, series

from dqn_runner import load_policy, train
from dqn_runner.backends import Backend
from dqn_runner.build import build_network
from dqn_runner.envs.spec import ACTION_MASK, Field, Spec
from dqn_runner.kernels.learning import KernelAutograd, KernelGradient
from dqn_runner.kernels.modules import KernelImageInput, WideLinear, accelerate
from dqn_runner.kernels.optimizer import KernelOptimizer
from dqn_runner.kernels.patches import PatchEncoder, distinct
from dqn_runner.learning.gradient import Autograd
from dqn_runner.learning.methods import make_agent
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.learning.values import TorchValues
from dqn_runner.networks.inputs import ImageInput
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.run.configure import compose

GYM = ["env=gym", "env.id=CartPole-v1"]
BASE = compose(GYM)
ACTIONS = 3
VECTOR = Field("v", "vector", (3,), "float32", stack=2, low=(-2.0, None, 0.0), high=(2.0, 1.0, 5.0))
BYTES = Field("b", "vector", (2,), "uint8", scale=255.0)
CATEGORIES = Field("c", "categorical", (2,), "int32", stack=2, sizes=(3, 4))
MASK = Field(ACTION_MASK, "mask", (ACTIONS,), "bool")
SCREEN = Field("s", "image", (1, 60, 60), "uint8", stack=4, scale=255.0)
GRID = Field("grid", "codes", (2, 5, 6), "uint8", stack=2, sizes=(4, 3))
TEXT = Field("mission", "text", (3,), "int32")
BITS = Field("g", "image", (4, 9, 10), "bool")
ODD_SCREEN = Field("s", "image", (1, 40, 42), "uint8", scale=255.0)


def configured(network=None, agent=None, base=BASE):
    sections = {"network": network or {}, "agent": agent or {}}
    return base.model_copy(update={k: getattr(base, k).model_copy(update=v) for k, v in sections.items()})


def random_batch(spec, size, rng):
    obs = spec.blank(2 * size)
    for field in spec.fields:
        shape = obs[field.name].shape
        if field.kind == "mask":
            obs[field.name] = (rng.random(shape) < 0.5) | (np.arange(ACTIONS) == rng.integers(ACTIONS))
        elif field.dtype == "float32":
            obs[field.name][:] = rng.normal(size=shape)
        else:
            sizes = (
                np.reshape(field.sizes, (-1, 1, 1))
                if field.kind == "codes"
                else field.sizes or (4 if field.kind == "text" else 256)
            )
            obs[field.name][:] = rng.integers(2 if field.dtype == "bool" else sizes, size=shape)
    returns, discounts, weights = rng.random((3, size), np.float32)
    return Batch(obs, rng.integers(ACTIONS, size=size, dtype=np.int32), 6 * returns - 3, 2 * discounts - 1, weights)


def networks(config, spec):
    torch.manual_seed(0)
    agent = make_agent(config.agent)
    return agent, build_network(config, spec, agent), build_network(config, spec, agent)


def assert_same_gradient(fast, plain, batch, call=lambda function, *arguments: function(*arguments)):
    for mine, theirs in zip(call(fast, batch, 0)[:3], call(plain, batch, 0)[:3], strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4)
    assert plain.flat.abs().max() > 1e-4
    torch.testing.assert_close(fast.flat, plain.flat, rtol=1e-3, atol=1e-5)


@cache
def composed(options):
    return compose([*GYM, *options.split()])


def assert_paths_agree(config, spec, batch):
    """Returns the fast gradient. The same noise is drawn on both paths."""
    agent, online, target = networks(config, spec)
    target = target if agent.uses_target_network else online
    with torch.no_grad():
        for parameter in (*online.parameters(), *target.parameters()):  # no gain at 1, no bias at 0, and large values
            parameter.add_(torch.randn_like(parameter) * (0.3 if parameter.ndim == 1 else 0.02))
        for network, numbers in ((online, [0.4, 2.5, -0.3, 0.5, 1.5]), (target, [0, 0.7, -0.6, 1e30, 99])):
            if network.head.scale is not None:
                network.head.scale.numbers.copy_(torch.tensor(numbers))
    weights, target_weights = Weights(online), None if target is online else Weights(target)
    path = Backend.choose(config, spec, agent, online)
    images = [field.name for field in spec.fields if field.kind == "image" and config.agent.augment == "shift"]
    fast = path.gradient(online, weights, target, target_weights)
    plain = Autograd(agent, online, target, weights, images=images)

    def seeded(function, *arguments):
        for i, (_, stream) in enumerate([*online.streams(), *target.streams()]):
            stream.rng = np.random.default_rng(i)
        agent.augment_stream.rng = np.random.default_rng(9)
        torch.manual_seed(0)
        return function(*arguments)

    fast(random_batch(spec, 3, np.random.default_rng(1)), 0)  # nothing of one update may be left in the next
    assert_same_gradient(fast, plain, batch, seeded)
    both = path.values(online, weights), TorchValues(agent, online)
    for rows in (1, 5, 2 * len(batch.actions)):
        obs = {name: array[:rows] for name, array in batch.obs.items()}
        np.testing.assert_allclose(*(seeded(values, obs, np.zeros((rows, 0))) for values in both), rtol=1e-3, atol=1e-4)
    return fast


AGENTS = [
    *("agent=dqn", "agent.squash=true", "agent=c51", "agent=c51 agent.atoms=2", "agent=qr agent.kappa=0.3"),
    *("agent=cql", "agent=cql agent.squash=true", "agent=cql agent.scale=0.7 agent.loss=huber"),
    *("agent=qr agent.quantiles=5", "agent=munchausen agent.temperature=0.2", "agent=munchausen agent.squash=true"),
    "agent=pqn",
]


@pytest.mark.parametrize("agent", AGENTS)
@settings(max_examples=15, derandomize=True, deadline=None)
@given(
    fields=st.sampled_from([(VECTOR,), (TEXT, VECTOR), (CATEGORIES,), (BYTES, MASK), (VECTOR, CATEGORIES, MASK)]),
    hidden=st.lists(st.integers(3, 70), max_size=3),
    size=st.sampled_from([1, 7, 32, 64, 100]),
    flags=st.tuples(*[st.booleans()] * 7),
)
def test_every_built_in_loss_with_every_option(agent, fields, hidden, size, flags):
    *switches, double, huber, noisy = flags
    config = configured(
        {"hidden": hidden, **dict(zip(("dueling", "rescale", "layer_norm", "normalize"), switches, strict=True))},
        {"double": double, "loss": "huber" if huber else "mse"},
        composed(agent + " exploration=noisy" * noisy),
    )
    spec = Spec(fields, (ACTIONS,))
    assert (
        type(assert_paths_agree(config, spec, random_batch(spec, size, np.random.default_rng(size)))) is KernelGradient
    )


@pytest.mark.parametrize("more", ["", "network.dueling=true network.layer_norm=true exploration=noisy"])
@pytest.mark.parametrize(
    "options",
    [
        "agent=cvar",
        "agent=iqn",
        "agent=iqn network.hidden=[]",
        "agent._target_=own_methods.Shifted",
        "agent._target_=own_methods.Consistent",
        "agent._target_=own_methods.Stretched",
        "network._target_=own_classes.Regularised +network.width=6",
    ],
)
def test_any_other_loss_head_or_encoder_goes_through_autograd(options, more):
    spec = Spec((VECTOR, MASK), (ACTIONS,))
    config = composed(f"network.hidden=[20,9] {options} {more}")
    assert type(assert_paths_agree(config, spec, random_batch(spec, 12, np.random.default_rng(0)))) is KernelAutograd


@pytest.mark.parametrize(
    ("options", "fields"),
    [
        ("network=nature", (SCREEN,)),
        ("network=small_cnn network.layer_norm=true network.dueling=true", (VECTOR, SCREEN, MASK)),
        ("network=nature agent=c51 exploration=noisy", (replace(ODD_SCREEN, padded=True),)),
        ("agent=qr", (Field("t", "image", (3, 47, 64), "uint8", scale=255.0), ODD_SCREEN)),
        ("agent=pqn", (Field("g", "image", (4, 10, 10), "bool"),)),
        ("agent=munchausen", (Field("f", "image", (2, 21, 18), "float32", stack=2, padded=True),)),
        ("network=nature network.convolutions.padding=same", (SCREEN,)),
        ("network=nature network.convolutions.padding=same agent.augment=shift", (SCREEN, VECTOR)),
        ("network.convolutions.padding=same network.layer_norm=true", (replace(ODD_SCREEN, padded=True),)),
        ("network.convolutions={padding:same,layers:[[5,3,1],[4,2,3],[3,7,1]]}", (BITS,)),
        ("agent=munchausen agent.augment=shift", (Field("f", "image", (2, 21, 18), "float32"), ODD_SCREEN, GRID)),
        ("network=mlp agent.augment=shift", (BITS,)),
        ("network=small_cnn network.motion=4 network.layer_norm=true", (SCREEN, GRID, BITS)),
        ("network.motion=2 agent.augment=shift", (Field("f", "image", (2, 21, 18), "float32", stack=3, padded=True),)),
        ("agent=dqn", (GRID, CATEGORIES, TEXT)),
        ("agent=dqn", (replace(GRID, shape=(2, 18, 20)),)),
        ("network=mlp", (GRID, Field("g", "image", (2, 3, 4), "uint8", scale=255.0))),
    ],
)
@pytest.mark.parametrize("sprites", [0.002, 1.0], ids=["game", "noise"])
def test_convolutions(options, fields, sprites):
    spec, rng = Spec(fields, (ACTIONS,)), np.random.default_rng(0)
    batch = random_batch(spec, 6, rng)
    for frames in batch.obs.values():
        frames[:] = np.where(rng.random(frames.shape) < sprites, frames, frames[0]) if frames.ndim == 5 else frames
    assert type(assert_paths_agree(composed(f"network.hidden=[40] {options}"), spec, batch)) is KernelGradient


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ("preset=rainbow network.layer_norm=true", "kernels for the network and the loss"),
        ("agent._target_=own_methods.Shifted", "autograd for the loss of own_methods.Shifted"),
        ("agent=iqn", "slower PyTorch for the loss and the agent's own head"),
        ("buffer=recurrent", "the slow one: no kernel computes a recurrent core"),
        ("compile=false", "the slow one: compile=false"),
        ("amp=true", "the slow one: amp"),
    ],
)
def test_a_run_says_its_path_once(tmp_path, options, line):
    run(tmp_path, options, "total_steps=24 eval.episodes=0")
    (said,) = [text for text in (tmp_path / "run.log").read_text().splitlines() if "Path: " in text]
    assert line in said


def test_a_loss_that_keeps_python_state_runs_on_every_update(tmp_path):
    run(tmp_path, "agent._target_=own_methods.Counting")
    assert [calls for _, calls in series(tmp_path, "calls")] == [3, 8, 13, 18, 23]


@pytest.mark.parametrize(
    "options",
    ["adam", "adamw", "rmsprop", "rmsprop optimizer.momentum=0.9", "sgd", "sgd optimizer.momentum=0.5"],
)
@pytest.mark.parametrize(("max_norm", "decay"), [(0, 0.0), (1.0, 0.1), (100.0, 0.1), ("auto", 0.0)])
def test_optimizers(options, max_norm, decay):
    config = composed(f"optimizer={options}").optimizer.model_copy(update={"lr": 0.01, "weight_decay": decay})
    torch.manual_seed(0)
    start = torch.randn(101)
    fast, plain = (kind(config, max_norm, start.clone(), torch.zeros(101)) for kind in (KernelOptimizer, Optimizer))
    for step in range(30):
        plain.gradient.copy_(fast.gradient.copy_(torch.randn(101)))
        assert fast.step(step) == pytest.approx(float(plain.step(step)), rel=1e-5)
        if step % 10 == 0:
            fast.adapt_clip(), plain.adapt_clip()
    torch.testing.assert_close(fast.state_dict(), plain.state_dict())
    torch.testing.assert_close(fast.weights, plain.weights)


@pytest.mark.parametrize(("channels", "stack"), [(1, 4), (3, 1), (3, 2), (1, 1)])
def test_image_input_is_the_same_bit_for_bit(channels, stack):
    field = Field("s", "image", (channels, 17, 23), "uint8", stack=stack, scale=255.0)
    frames = torch.from_numpy(np.random.default_rng(0).integers(256, size=(5, stack, *field.shape), dtype=np.uint8))
    plain = ImageInput(field)(frames)
    assert torch.equal(KernelImageInput(field)(frames), plain)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(KernelImageInput(field)(frames), plain.bfloat16())


@settings(max_examples=40, derandomize=True, deadline=None)
@given(window=st.tuples(*[st.integers(1, 4)] * 4), levels=st.integers(1, 3), seed=st.integers(0, 99))
def test_distinct_windows_rebuild_every_window_and_hold_no_twins(window, levels, seed):
    height, width, down, across = window
    rng = np.random.default_rng(seed)
    planes = rng.integers(-1, levels - 1, size=(5, 2, 9, 7), dtype=np.int32)
    planes[3:] = np.where(rng.random(planes[3:].shape) < 0.03, planes[3:], planes[2])  # as on a game's screens
    grid, table = distinct(planes, *window)
    windows = np.lib.stride_tricks.sliding_window_view(planes, (height, width), (2, 3))[:, :, ::down, ::across]
    assert np.array_equal(table[grid[:, 0]], np.moveaxis(windows, 1, 3).reshape(*grid[:, 0].shape, -1))
    assert len(table) == len(np.unique(table, axis=0))


@pytest.mark.parametrize("name", ["nature", "small_cnn"])
@pytest.mark.parametrize("screen", [SCREEN, Field("s", "image", (3, 47, 64), "uint8", scale=255.0), ODD_SCREEN])
@pytest.mark.parametrize("sprites", [0.002, 1.0], ids=["game", "noise"])
def test_accelerated_convolutional_network(name, screen, sprites):
    spec, rng = Spec((screen,), (ACTIONS,)), np.random.default_rng(0)
    batch = random_batch(spec, 8, rng)
    frames = batch.obs["s"]
    frames[:] = np.where(rng.random(frames.shape) < sprites, frames, frames[0])
    network = {"name": name, "hidden": [300, 300], "layer_norm": False, "motion": 4.0 * (name == "small_cnn")}
    agent, online, target = networks(configured(network), spec)
    quick, quick_target = copy.deepcopy(online), copy.deepcopy(target)
    accelerate(quick)
    accelerate(quick_target)
    assert isinstance(quick.encoder.parts[0], PatchEncoder) == (screen is not ODD_SCREEN)
    assert isinstance(quick.dense[2], WideLinear) == torch.backends.cpu.get_cpu_capability().startswith("AVX")

    fast, plain = Autograd(agent, quick, quick_target, Weights(quick)), Autograd(agent, online, target, Weights(online))
    plain_layer_calls = []
    quick.encoder.parts[0].stages[0].register_forward_hook(lambda *_: plain_layer_calls.append(1))
    assert_same_gradient(fast, plain, batch)
    assert bool(plain_layer_calls) == (sprites == 1 or screen is ODD_SCREEN)


def test_mixed_precision_points_the_same_way():
    spec = Spec((SCREEN,), (ACTIONS,))
    agent, online, target = networks(configured({"hidden": [32]}), spec)
    weights, batch = Weights(online), random_batch(spec, 16, np.random.default_rng(0))
    half, full = (Autograd(agent, online, target, weights, amp=amp) for amp in (True, False))
    half(batch, 0)
    full(batch, 0)
    assert not torch.equal(half.flat, full.flat)
    assert torch.cosine_similarity(half.flat, full.flat, dim=0) > 0.99


@pytest.mark.parametrize(
    ("options", "setting"),
    [("buffer=[prioritized,nstep]", "auto"), pytest.param("agent=c51", "true", marks=pytest.mark.slow)],
)
def test_a_short_run_ends_where_the_plain_one_does_and_resumes_exactly(tmp_path, options, setting):
    common = [
        *GYM,
        options,
        "network.hidden=[16]",
        "agent.train_every=4",
        "optimizer.lr=1e-3",
        "agent.learning_starts=100",
        "eval.episodes=0",
    ]
    runs = {
        name: train([*common, f"compile={mode}", f"total_steps={steps}", f"run_dir={tmp_path / name}"], quiet=True)
        for name, mode, steps in [("plain", "false", 200), ("fast", setting, 200), ("stopped", setting, 150)]
    }
    resumed = train([f"resume={tmp_path / 'stopped'}", "total_steps=200"], quiet=True)

    assert resumed["weights_sha256"] == runs["fast"]["weights_sha256"]
    assert runs["fast"]["updates"] == runs["plain"]["updates"] == 25
    fast, plain = (load_policy(tmp_path / name).network.state_dict() for name in ("fast", "plain"))
    torch.testing.assert_close(fast, plain, rtol=0, atol=2e-4)
