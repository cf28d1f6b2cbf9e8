"""Each fast path beside the plain PyTorch one that it stands in for."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn_runner import load_policy, train
from dqn_runner.build import build_network
from dqn_runner.envs.spec import ACTION_MASK, Field, Spec
from dqn_runner.kernels import mlp
from dqn_runner.kernels.adam import KernelAdam
from dqn_runner.kernels.layers import KernelImageInput, WideLinear, accelerate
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
ODD_SCREEN = Field("s", "image", (1, 40, 42), "uint8", scale=255.0)


def configured(network=None, agent=None):
    sections = {"network": network or {}, "agent": agent or {}}
    return BASE.model_copy(update={k: getattr(BASE, k).model_copy(update=v) for k, v in sections.items()})


def random_batch(spec, size, rng):
    obs = spec.blank(2 * size)
    for field in spec.fields:
        shape = obs[field.name].shape
        if field.kind == "mask":
            obs[field.name] = (rng.random(shape) < 0.5) | (np.arange(ACTIONS) == rng.integers(ACTIONS))
        elif field.dtype == "float32":
            obs[field.name][:] = rng.normal(size=shape)
        else:
            obs[field.name][:] = rng.integers(field.sizes or 256, size=shape)
    returns, discounts, weights = rng.random((3, size), np.float32)
    return Batch(obs, rng.integers(ACTIONS, size=size, dtype=np.int32), 6 * returns - 3, discounts, weights)


def networks(config, spec):
    torch.manual_seed(0)
    agent = make_agent(config.agent)
    return agent, build_network(config, spec, agent), build_network(config, spec, agent)


def assert_same_gradient(fast, plain, batch):
    for mine, theirs in zip(fast(batch, 0)[:3], plain(batch, 0)[:3], strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-5)
    assert plain.flat.abs().max() > 1e-4
    torch.testing.assert_close(fast.flat, plain.flat, rtol=1e-3, atol=1e-5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    fields=st.sampled_from([(VECTOR,), (CATEGORIES,), (BYTES, MASK), (VECTOR, CATEGORIES, MASK)]),
    hidden=st.lists(st.integers(1, 70), max_size=3),
    size=st.sampled_from([1, 7, 32, 64, 100]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_mlp_gradient_and_values(fields, hidden, size, flags):
    dueling, rescale, double, huber = flags
    config = configured(
        {"hidden": hidden, "dueling": dueling, "rescale": rescale},
        {"double": double, "loss": "huber" if huber else "mse"},
    )
    spec = Spec(fields, (ACTIONS,))
    agent, online, target = networks(config, spec)
    weights, batch = Weights(online), random_batch(spec, size, np.random.default_rng(size))
    assert mlp.supports(agent, online)

    fast = mlp.KernelGradient(agent, online, weights, Weights(target), rescale)
    assert_same_gradient(fast, Autograd(agent, online, target, weights), batch)
    both = mlp.KernelValues(online, weights, rescale), TorchValues(agent, online)
    np.testing.assert_allclose(*(values(batch.obs, np.zeros((2 * size, 0))) for values in both), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "override", ["agent=c51", "agent.squash=true", "exploration=noisy", "network.layer_norm=true", "buffer=recurrent"]
)
def test_mlp_kernel_stands_aside_for_what_it_does_not_compute(override):
    agent, online, _ = networks(compose([*GYM, override]), Spec((VECTOR,), (ACTIONS,)))
    assert not mlp.supports(agent, online)


@pytest.mark.parametrize("name", ["adam", "adamw"])
@pytest.mark.parametrize(("max_norm", "decay"), [(0, 0.0), (1.0, 0.1), (100.0, 0.1)])
def test_adam(name, max_norm, decay):
    config = BASE.optimizer.model_copy(update={"name": name, "lr": 0.01, "weight_decay": decay})
    torch.manual_seed(0)
    start = torch.randn(101)
    fast, plain = (kind(config, max_norm, start.clone(), torch.zeros(101)) for kind in (KernelAdam, Optimizer))
    for step in range(30):
        plain.gradient.copy_(fast.gradient.copy_(torch.randn(101)))
        assert fast.step(step) == pytest.approx(float(plain.step(step)), rel=1e-5)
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
    planes = np.random.default_rng(seed).integers(-1, levels - 1, size=(3, 2, 9, 7), dtype=np.int32)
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
    agent, online, target = networks(configured({"name": name, "hidden": [300, 300]}), spec)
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
    common = [*GYM, options, "network.hidden=[16]", "agent.learning_starts=100", "eval.episodes=0"]
    runs = {
        name: train([*common, f"compile={mode}", f"total_steps={steps}", f"run_dir={tmp_path / name}"], quiet=True)
        for name, mode, steps in [("plain", "false", 200), ("fast", setting, 200), ("stopped", setting, 150)]
    }
    resumed = train([f"resume={tmp_path / 'stopped'}", "total_steps=200"], quiet=True)

    assert resumed["weights_sha256"] == runs["fast"]["weights_sha256"]
    assert runs["fast"]["updates"] == runs["plain"]["updates"] == 25
    fast, plain = (load_policy(tmp_path / name).network.state_dict() for name in ("fast", "plain"))
    torch.testing.assert_close(fast, plain, rtol=0, atol=2e-4)
