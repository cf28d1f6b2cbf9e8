import json
import zlib

import numpy as np
import pytest
from envs_for_tests import env_config
from step_tools import action_sent, step_each

from dqn_runner.envs.codec import Codec, decode, tokenize
from dqn_runner.envs.describe import describe
from dqn_runner.envs.make import make_env
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError, RunError


def described(env_id, **changes):
    cfg = env_config(env_id, **changes)
    env = make_env(cfg)
    return env, Spec.from_dict(json.loads(json.dumps(describe(env, cfg).to_dict())))


@pytest.mark.parametrize(
    ("observation", "kind", "shape", "dtype", "scale"),
    [
        ("scalar", "vector", (1,), "float64", 1),
        ("matrix", "vector", (9,), "float32", 1),
        ("bytes", "vector", (128,), "uint8", 255),
        ("discrete", "categorical", (1,), "int32", 1),
        ("multi_discrete", "categorical", (4,), "int32", 1),
        ("multi_binary", "vector", (6,), "int8", 1),
        ("tiny_image", "image", (3, 7, 7), "uint8", 255),
        ("channels_last", "image", (3, 64, 64), "uint8", 255),
        ("channels_first", "image", (3, 64, 64), "uint8", 255),
        ("planes", "image", (20, 7, 7), "uint8", 1),
        ("grey", "image", (1, 16, 16), "float32", 1),
    ],
)
def test_a_bare_space_is_copied_and_decodes_back(observation, kind, shape, dtype, scale):
    env, spec = described("Spaces", kwargs={"observation": observation})
    (field,) = spec.fields
    assert (field.name, field.kind, field.shape, field.dtype, field.scale) == ("obs", kind, shape, dtype, scale)
    obs, info = env.reset(seed=0)
    array = Codec(spec).encode(obs, info)["obs"]
    assert (array.shape, array.dtype, array.flags.c_contiguous) == (shape, dtype, True)
    assert not np.shares_memory(array, obs)
    np.testing.assert_allclose(decode(field, array[None])[0], obs, rtol=1e-6)


def test_nested_spaces_are_named_by_path():
    env, spec = described("Spaces", kwargs={"observation": "nested"})
    kinds = {"camera": "image", "body/compass": "vector", "body/hands/0": "categorical", "body/hands/1": "text"}
    assert {field.name: field.kind for field in spec.fields} == kinds
    obs, info = env.reset(seed=0)
    frame = Codec(spec).encode(obs, info)
    assert np.array_equal(frame["camera"][2], obs["camera"][..., 2])
    assert np.array_equal(frame["body/hands/1"], tokenize(obs["body"]["hands"][1], 32))


def test_blackjack_and_bounds():
    assert [field.sizes for field in described("Blackjack-v1")[1].fields] == [(32,), (11,), (2,)]
    assert described("CartPole-v1")[1].fields[0].high[:2] == (pytest.approx(4.8), None)


def test_categories_count_from_zero():
    codec = Codec(described("Spaces", kwargs={"observation": "discrete"})[1])
    assert [codec.encode(value)["obs"][0] for value in (-2, np.int64(2))] == [0, 4]
    with pytest.raises(RunError, match="outside its space"):
        codec.encode(3)


def test_observations_that_do_not_fit():
    with pytest.raises(InputError, match=r"Sequence space \(items\)"):
        described("Spaces", kwargs={"observation": "sequence"})
    with pytest.raises(InputError, match=r"shape \(5,\).*\(4,\)"):
        Codec(described("CartPole-v1")[1]).encode(np.zeros(5))
    with pytest.raises(RunError, match="NaN"):
        Codec(described("Spaces", kwargs={"observation": "grey"})[1]).encode(np.full((16, 16), np.inf))


@pytest.mark.parametrize(
    ("wrapper", "kind", "scale"),
    [(None, "codes", 1), ("FullyObsWrapper", "codes", 1), ("RGBImgObsWrapper", "image", 255)],
)
def test_minigrid_codes_are_not_pixels(wrapper, kind, scale):
    wrappers = [{"_target_": f"minigrid.wrappers.{wrapper}"}] if wrapper else []
    env, spec = described("MiniGrid-DoorKey-5x5-v0", wrappers=wrappers, frame_stack=2)
    image = spec.field("image")
    assert (image.kind, image.scale) == (kind, scale)
    assert {field.name: field.stack for field in spec.fields} == {"image": 2, "direction": 2, "mission": 1}
    assert spec.field("mission").kind == "text"
    if kind == "codes":
        assert (Codec(spec).encode(*env.reset(seed=0))["image"].max(axis=(1, 2)) < image.sizes).all()


def test_only_the_desired_goal_is_unstacked():
    spec = described("dqn_runner/BitFlip-v0", frame_stack=3)[1]
    assert {f.name: f.stack for f in spec.fields} == {"observation": 3, "achieved_goal": 3, "desired_goal": 1}


def test_tokens():
    expected = [zlib.crc32(word) % 2**31 for word in (b"red", b"ball", b"!")]
    assert tokenize("  Red BALL!", 5).tolist() == [*expected, 0, 0]
    assert tokenize("", 2).dtype == np.int32
    with pytest.raises(InputError, match=r"env\.max_words"):
        tokenize("one two three", 2)


@pytest.mark.parametrize(
    ("action", "sent"),
    [
        ("offset", [-1, 0, 1]),
        ("multi_discrete", [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]]),
        ("multi_offset", [[[5], [-1]], [[5], [0]], [[6], [-1]], [[6], [0]]]),
        ("multi_binary", [[0, 0], [0, 1], [1, 0], [1, 1]]),
    ],
)
def test_actions(action, sent):
    pool = EnvPool(env_config("Spaces", kwargs={"action": action}), 1, 0)
    assert [action_sent(pool, i) for i in range(pool.spec.num_actions)] == sent
    assert [pool.codec.action_index(value) for value in sent] == list(range(len(sent)))
    with pytest.raises(ValueError, match="not one of"):
        pool.codec.action_index(np.add(sent[-1], 1))
    with pytest.raises(ValueError, match="not one of"):
        pool.codec.action(len(sent))


def masked(masks, inside=False, obey=True):
    cfg = env_config("Masked", kwargs={"masks": masks, "inside": inside}, action_mask=obey, frame_stack=2)
    return EnvPool(cfg, 1, 0)


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize(("last", "expected"), [([0, 0, 0], [1, 1, 1]), (None, [1, 1, 1]), ([0, 0, 1], [0, 0, 1])])
def test_masks(inside, last, expected):
    pool = masked([[0, 1, 1], last], inside)
    assert pool.obs["action_mask"].tolist() == [[[False, True, True]]]
    assert len(pool.spec.inputs) == 1
    assert step_each(pool, [1])[0].frame["action_mask"].tolist() == expected


def test_a_mask_that_is_not_obeyed_is_an_input():
    spec = masked([[0, 1, 1], [1, 1, 1]], inside=True, obey=False).spec
    assert spec.field("action_mask") is None
    assert len(spec.inputs) == 2


def test_bad_masks():
    with pytest.raises(InputError, match="info has no 'action_mask'"):
        masked([None, None])
    with pytest.raises(InputError, match=r"2 entries\. It needs 3"):
        masked([[1, 1], None])
    with pytest.raises(RunError, match=r"step 1.*allows no action"):
        masked([[1, 1, 1], [0, 0, 0], None]).step([0])
