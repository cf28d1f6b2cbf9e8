"""Observations are read for what they are, and whole, after any common wrapper."""

from functools import partial
from inspect import getmembers, isclass

import gymnasium as gym
import minigrid.wrappers as minigrid
import numpy as np
import pytest
import torch
from envs_for_tests import env_config
from gymnasium import spaces, wrappers
from hypothesis import given, settings
from hypothesis import strategies as st
from step_tools import step_each
from users_envs import Still

from dqn_runner.envs.codec import Codec, decode
from dqn_runner.envs.describe import describe
from dqn_runner.envs.pool import EnvPool
from dqn_runner.errors import InputError
from dqn_runner.networks.encoders import Encoder

CAMERA, CART, GRID = "users_envs:Guess-v0", "CartPole-v1", "MiniGrid-DoorKey-5x5-v0"
STACK = ("FrameStackObservation", {"stack_size": 4})


def entry(name, arguments=None):
    home = "gymnasium.wrappers" if hasattr(wrappers, name) else "minigrid.wrappers"
    return {"_target_": f"{home}.{name}", **(arguments or {})}


def pool_of(env_id, *stack, **changes):
    entries = [entry(each) if isinstance(each, str) else entry(*each) for each in stack]
    kwargs = {"sign": "camera"} if env_id == CAMERA else {}
    return EnvPool(env_config(env_id, wrappers=entries, kwargs=kwargs, **changes), 1, 0)


WRAPPED = [
    (CAMERA, [STACK], "image", (12, 84, 84), 255),
    (CAMERA, [("ResizeObservation", {"shape": [42, 42]})], "image", (3, 42, 42), 255),
    (CAMERA, ["GrayscaleObservation"], "image", (1, 84, 84), 255),
    (CAMERA, ["GrayscaleObservation", STACK], "image", (4, 84, 84), 255),
    (CAMERA, [("GrayscaleObservation", {"keep_dim": True}), STACK], "image", (4, 84, 84), 255),
    (CAMERA, ["GrayscaleObservation", "NormalizeObservation"], "image", (1, 84, 84), 1),
    (CAMERA, [("DtypeObservation", {"dtype": np.float32})], "image", (3, 84, 84), 255),
    (CAMERA, [("ReshapeObservation", {"shape": [3, 84, 84]})], "image", (3, 84, 84), 255),
    (CAMERA, ["FlattenObservation"], "vector", (21168,), 255),
    (CAMERA, [("AddWhiteNoise", {"probability_of_noise_per_pixel": 0.1})], "image", (3, 84, 84), 255),
    (CAMERA, [("ObstructView", {"obstructed_pixels_ratio": 0.1, "obstruction_width": 4})], "image", (3, 84, 84), 255),
    (CAMERA, ["MaxAndSkipObservation"], "image", (3, 84, 84), 255),
    ("Acrobot-v1", [("FrameStackObservation", {"stack_size": 8})], "vector", (48,), 1),
    (
        "Acrobot-v1",
        [("RescaleObservation", {"min_obs": 0.0, "max_obs": 1.0}), ("FrameStackObservation", {"stack_size": 8})],
        "vector",
        (48,),
        1,
    ),
    ("MountainCar-v0", [("DiscretizeObservation", {"bins": 5})], "categorical", (1,), 1),
    (CART, [("DelayObservation", {"delay": 2})], "vector", (4,), 1),
    (CART, ["TimeAwareObservation"], "vector", (5,), 1),
    (CART, ["NormalizeObservation", STACK], "vector", (16,), 1),
    (CART, [("TransformObservation", {"func": np.tanh, "observation_space": None})], "vector", (4,), 1),
    ("FrozenLake-v1", [STACK], "categorical", (4,), 1),
    (GRID, [("FilterObservation", {"filter_keys": ["image"]})], "codes", (3, 7, 7), 1),
    (GRID, ["ImgObsWrapper"], "codes", (3, 7, 7), 1),
    (GRID, ["ImgObsWrapper", STACK], "codes", (12, 7, 7), 1),
    (GRID, ["ImgObsWrapper", "FlattenObservation"], "vector", (147,), 1),
    (GRID, ["FullyObsWrapper"], "codes", (3, 5, 5), 1),
    (GRID, [("ViewSizeWrapper", {"agent_view_size": 3})], "codes", (3, 3, 3), 1),
    (GRID, ["OneHotPartialObsWrapper"], "image", (20, 7, 7), 1),
    (GRID, ["SymbolicObsWrapper"], "codes", (3, 5, 5), 1),
    (GRID, ["DictObservationSpaceWrapper"], "codes", (3, 7, 7), 1),
    (GRID, [("DirectionObsWrapper", {"type": "angle"})], "codes", (3, 7, 7), 1),
    (GRID, ["FlatObsWrapper"], "vector", (2835,), 1),
    (GRID, ["RGBImgObsWrapper"], "image", (3, 40, 40), 255),
    (
        GRID,
        ["RGBImgPartialObsWrapper", "ImgObsWrapper", ("ResizeObservation", {"shape": [14, 14]})],
        "image",
        (3, 14, 14),
        255,
    ),
]


@pytest.mark.parametrize(("env_id", "stack", "kind", "shape", "scale"), WRAPPED, ids=str)
def test_after_a_wrapper(env_id, stack, kind, shape, scale):
    pool = pool_of(env_id, *stack)
    field = pool.spec.field("image") or pool.spec.field("obs")
    assert (field.kind, field.shape, field.scale) == (kind, shape, scale)
    for _ in range(3):
        pool.step([1])
    features = Encoder(pool.spec.inputs, "auto")({name: torch.from_numpy(x) for name, x in pool.obs.items()})
    assert features.isfinite().all()


def test_rendered_pictures_are_pixels():
    entries = [entry("AddRenderObservation", {"render_only": True})]
    cfg = env_config("dqn_runner/Chain-v0", wrappers=entries, kwargs={"render_mode": "rgb_array"})
    assert [(field.kind, field.scale) for field in EnvPool(cfg, 1, 0).spec.fields] == [("image", 255)]


def test_every_observation_wrapper_of_both_libraries_is_tried():
    classes = [getattr(wrappers, name) for name in wrappers.__all__ if "Observation" in name]
    classes += [each for _, each in getmembers(minigrid, isclass) if each.__module__ == minigrid.__name__]
    names = {
        each.__name__
        for each in classes
        if each.__module__ != minigrid.__name__ or issubclass(each, gym.ObservationWrapper)
    }
    tried = {each if isinstance(each, str) else each[0] for _, stack, *_ in WRAPPED for each in stack}
    assert names - tried == {"AddRenderObservation"}


def test_ram():
    pool = EnvPool(
        env_config(
            "ALE/Breakout-v5", kwargs={"obs_type": "ram"}, wrappers=[entry("FrameStackObservation", {"stack_size": 8})]
        ),
        1,
        0,
    )
    assert [(field.kind, field.shape, field.scale) for field in pool.spec.fields] == [("vector", (1024,), 255)]
    assert not np.array_equal(step_each(pool, [1])[0].frame["obs"], step_each(pool, [2])[0].frame["obs"])


@pytest.mark.parametrize(
    ("space", "kind", "doubtful"),
    [
        (spaces.Box(-np.inf, np.inf, (50, 40)), "vector", True),
        (spaces.Box(np.zeros((9, 8), "f"), np.arange(1, 73, dtype="f").reshape(9, 8)), "vector", True),
        (spaces.Box(0, 1, (50, 40)), "image", True),
        (spaces.Box(-1, 1, (3, 3), np.int8), "codes", True),
        (spaces.Box(0, 8, (20, 10), np.int64), "codes", True),
        (spaces.Box(0, 255, (84, 84), np.uint8), "image", False),
        (spaces.Box(0, 1, (10, 10, 4), bool), "image", False),
    ],
)
def test_a_doubtful_space_gets_a_note_whose_advice_works(space, kind, doubtful):
    notes, env = [], Still(space)
    assert describe(env, env_config("Any"), notes).fields[0].kind == kind
    assert bool(notes) == doubtful
    for choice in (word.partition("=")[2] for note in notes for word in note.split() if "=" in word):
        assert describe(env, env_config("Any", read_as=choice)).fields[0].kind == choice != kind


def test_a_reading_is_chosen_for_one_field_or_refused():
    grid = spaces.Box(0, 3, (6, 6), np.uint8)
    env = Still(spaces.Dict(a=grid, b=grid, c=spaces.Box(0, 1, (2,))))
    assert [f.kind for f in describe(env, env_config("Any", read_as={"b": "image"})).fields] == [
        "codes",
        "image",
        "vector",
    ]
    for choice, reason in (({"d": "image"}, "names no Box"), ({"c": "image"}, "needs a grid")):
        with pytest.raises(InputError, match=reason):
            describe(env, env_config("Any", read_as=choice))


BOUNDS = [
    (0, 255, np.uint8),
    (0, 4, np.uint8),
    (-2, 3, np.int64),
    (0, 1, np.int8),
    (0, 1, np.float32),
    (-np.inf, np.inf, np.float64),
    (0, 65535, np.uint16),
]
SIDE = st.integers(1, 50)
SHAPES = st.one_of(
    st.tuples(SIDE),
    st.tuples(SIDE, SIDE),
    st.tuples(SIDE, SIDE, st.integers(1, 4)),
    st.tuples(st.integers(1, 4), SIDE, SIDE),
    st.tuples(st.just(2), SIDE, SIDE, st.just(3)),
)
WRAPPERS = [
    partial(wrappers.FrameStackObservation, stack_size=3),
    wrappers.FlattenObservation,
    partial(wrappers.DtypeObservation, dtype=np.float64),
    lambda env: wrappers.ReshapeObservation(env, env.observation_space.shape[::-1]),
]


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.sampled_from(BOUNDS),
    SHAPES,
    st.lists(st.sampled_from(WRAPPERS), max_size=2),
    st.sampled_from(["auto", "small_cnn", "impala"]),
    st.data(),
)
def test_a_bit_anywhere_in_the_observation_reaches_the_dense_layers(bounds, shape, stack, network, data):
    space = spaces.Box(bounds[0], bounds[1], shape, bounds[2])
    place = tuple(data.draw(st.one_of(st.just(side - 1), st.integers(0, side - 1))) for side in shape)
    frames = []
    for bit in (0, 1):
        env = Still(space, value := np.zeros(shape, space.dtype))
        value[place] = bit
        for wrap in stack:
            env = wrap(env)
        spec = describe(env, env_config("Any"))
        frames.append(Codec(spec).encode(obs := env.reset(seed=0)[0])["obs"])
        np.testing.assert_array_equal(decode(spec.fields[0], frames[-1][None])[0], obs)
    encoder = Encoder(spec.inputs, "auto" if spec.fields[0].kind == "vector" else network).double()
    with torch.no_grad():
        for name, parameter in encoder.named_parameters():  # with no dead unit, only an unread input is lost
            parameter.copy_(torch.rand_like(parameter) + 0.1 if "weight" in name else torch.zeros_like(parameter))
        inputs = encoder.as_inputs({"obs": torch.from_numpy(np.stack(frames))[:, None]}).double()
        if spec.fields[0].kind == "codes":
            inputs = (inputs - inputs[:1]).abs()
        without, with_bit = encoder.on_inputs(inputs)
    assert not torch.equal(without, with_bit)
