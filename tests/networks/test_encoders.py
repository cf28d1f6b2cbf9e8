import pytest
import torch
from run_tools import TEXTBOOK

from dqn_runner.envs.spec import Field
from dqn_runner.errors import InputError
from dqn_runner.networks.encoders import Encoder, TextEncoder
from dqn_runner.networks.inputs import make_input


def test_pixels_are_scaled_and_stacked_as_channels():
    frames = torch.tensor([0, 51, 102, 255], dtype=torch.uint8).view(1, 2, 2, 1, 1)
    images = make_input(Field("x", "image", (2, 1, 1), "uint8", stack=2, scale=255), False)(frames)
    assert images.shape == (1, 4, 1, 1)
    assert images.flatten().tolist() == pytest.approx([0, 0.2, 0.4, 1])


def test_motion_keeps_the_newest_frame_and_shows_the_changes_before_it():
    encoder, seen = Encoder([Field("x", "image", (2, 1, 1), "float32", stack=3)], "auto", motion=4), []
    encoder.parts[0].stages[0].register_forward_pre_hook(lambda _, given: seen.append(given[0].flatten().tolist()))
    encoder({"x": torch.tensor([[1.0, 5], [2, 5], [0, 5]]).view(1, 3, 2, 1, 1)})
    assert seen == [[-4, 0, 8, 0, 0, 5]]


def test_categories_are_one_hot_in_each_place_and_frame():
    source = make_input(Field("x", "categorical", (2,), "int64", stack=2, sizes=(2, 3)), False)
    assert source(torch.tensor([[[1, 0], [0, 2]]])).tolist() == [[0, 1, 1, 0, 0, 1, 0, 0, 0, 1]]


def test_minigrids_codes_are_not_scaled_as_pixels(build):
    trainer = build("env.id=dqn_runner/Fetch-v0 network.text=gru")
    field, codes = trainer.spec.field("image"), torch.from_numpy(trainer.pool.obs["image"])
    planes = make_input(field, False)(codes)
    assert planes.unique().tolist() == [0, 1]
    assert torch.equal(torch.stack([part.argmax(1) for part in planes.split(field.sizes, 1)], 1), codes[:, 0].long())


def test_a_texts_features_depend_on_its_words_and_their_order_alone():
    torch.manual_seed(0)
    encoder = TextEncoder()
    words = torch.tensor([[5, 900, 0, 0], [900, 5, 0, 0], [5, 900, 7, 2**31 - 1], [5, 900, 0, 0], [0, 0, 0, 0]])
    features = encoder(words)
    torch.testing.assert_close(
        features, torch.cat([encoder(row[None, : max(1, row.count_nonzero())]) for row in words])
    )
    assert len(features.unique(dim=0)) == 4


def test_a_mission_gates_the_images_features():
    torch.manual_seed(0)
    encoder = Encoder([Field("image", "image", (1, 5, 5), "float32"), Field("mission", "text", (1,), "int32")], "auto")
    features = encoder({"image": torch.ones(2, 1, 1, 5, 5), "mission": torch.tensor([[[3]], [[4]]])})
    assert not torch.allclose(*features[:, : -TextEncoder.SIZE])


def test_the_nature_network_has_its_published_size(build):
    trainer = build(TEXTBOOK, "env.id=ALE/Breakout-v5 env.frame_stack=4 network=nature network.hidden=[512]")
    assert sum(parameter.numel() for parameter in trainer.network.parameters()) == 1_686_180


def test_convolutions_of_ones_own_choice(build):
    board = "env=connect_four env.id=classic/connect_four-v3 network.convolutions.layers="
    weights = build(board + "[[5,4,1],[3,2,2]]").network.parameters()
    assert [each.shape for each in weights if each.ndim == 4] == [(5, 2, 4, 4), (3, 5, 2, 2)]
    with pytest.raises(InputError, match="kernel of 4 for a map"):
        build(board + "[[5,4,1],[3,4,1]]")
