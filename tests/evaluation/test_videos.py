import io
import sys

import av
import numpy as np
import pytest
from PIL import Image, ImageSequence
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from dqn_runner import load_policy, train
from dqn_runner.errors import InputError
from dqn_runner.evaluation.video import clips, view
from dqn_runner.evaluation.video.camera import Camera
from dqn_runner.evaluation.video.writers import Gif
from dqn_runner.run.configure import compose
from dqn_runner.storage.folder import RunFolder

PAINTER = ("env=gym", "env.id=watched_envs:Painter-v0", "env.action_mask=true")
SPACES = ("env=gym", "env.id=envs_for_tests:Spaces-v0")


def frames(gif):
    with Image.open(gif) as image:
        return [np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]


def test_a_gif_gives_back_its_pictures_whatever_changes_between_them():
    rng = np.random.default_rng(0)
    palette = rng.integers(256, size=(3, 200, 3), dtype=np.uint8)
    first, second, third = (colours[rng.integers(200, size=(21, 33))] for colours in palette)
    second[:5], second[:, 20:] = first[:5], first[:, 20:]
    pictures, file = [first, first, second, third, np.zeros_like(first)], io.BytesIO()
    gif = Gif(file, 10)
    for picture in pictures:
        gif.add(Image.fromarray(picture))
    gif.close()
    assert np.array_equal(frames(file), pictures)
    assert Image.open(file).info["duration"] == 100


def test_an_mp4_of_odd_size_has_every_step_in_a_format_that_players_open(saved_run, dqn_eval, tmp_path):
    path = tmp_path / "new/clip.mp4"
    dqn_eval(saved_run(*PAINTER), "--episodes", 2, "--video", path, "--no-values")
    with av.open(path) as video:
        stream = video.streams.video[0]
        assert (stream.name, stream.pix_fmt, stream.width, stream.height) == ("h264", "yuv420p", 334, 202)
        assert stream.average_rate == 10
        colours = [frame.to_ndarray(format="rgb24")[100, 100] for frame in video.decode(stream)]
    np.testing.assert_allclose(colours, [(40 * t, 0, 200) for t in range(5)] * 2, atol=6)


def test_the_view_marks_the_chosen_action_and_greys_the_masked_one(saved_run, dqn_eval, tmp_path):
    run = saved_run(*PAINTER)
    dqn_eval(run, "--episodes", 1, "--epsilon", 1, "--video", tmp_path / "clip.gif", "--record", tmp_path)
    actions = np.load(tmp_path / "episode_000000.npz")["actions"]
    assert set(actions) == {0, 1}
    for frame, action in zip(frames(tmp_path / "clip.gif"), actions, strict=True):
        column = map(tuple, frame[:, 333 + 117].tolist())
        bars = [colour for colour in dict.fromkeys(column) if colour in (view.BAR, view.CHOSEN, view.MASKED)]
        assert bars == [*([view.BAR, view.CHOSEN] if action else [view.CHOSEN, view.BAR]), view.MASKED]


def test_eval_video_changes_no_number_and_is_in_tensorboard_and_in_files(saved_run):
    settings = (*PAINTER, "eval.episodes=2", "eval.every=4", "agent.learning_starts=0", "agent.train_every=1")
    plain, filmed = RunFolder(saved_run(*settings)), RunFolder(saved_run(*settings, "eval.video=true"))
    assert plain.metrics.read_text() == filmed.metrics.read_text()
    assert filmed.read_summary()["updates"] > 0
    for key in ("weights_sha256", "eval_return_mean"):
        assert plain.read_summary()[key] == filmed.read_summary()[key]
    events = EventAccumulator(str(filmed.tensorboard)).Reload()
    assert [event.step for event in events.Images("eval_video")] == [4, 8]
    assert events.Images("final/video")[0].encoded_image_string == (filmed.videos / "final.gif").read_bytes()
    assert len(frames(filmed.videos / "step_0000000004.gif")) == 5


@pytest.mark.parametrize(("limit", "value", "length"), [("MOST_STEPS", 6, 6), ("MOST_BYTES", 100, 1)])
def test_the_clip_of_an_endless_episode_is_bounded(saved_run, monkeypatch, limit, value, length):
    monkeypatch.setattr(clips, limit, value)
    policy = load_policy(saved_run(*PAINTER, "env.kwargs.length=-1", "eval.max_steps=20"))
    gif, _, _ = clips.Clips(policy.config).film(policy, 0, None, None)
    assert len(frames(io.BytesIO(gif))) == length


def test_an_env_that_cannot_render_shows_its_image_observation():
    camera = Camera(compose([*SPACES, "env.kwargs.observation=nested"]).env, "--video")
    assert np.array_equal(camera.picture().transpose(2, 0, 1), camera.pool.frame(0)["camera"])


@pytest.mark.parametrize("env", [SPACES, (*PAINTER, "env.kwargs.broken=true")])
def test_an_env_with_nothing_to_show_is_refused_at_the_start(tmp_path, env):
    with pytest.raises(InputError, match=r"eval\.video needs pictures"):
        train([*env, "compile=false", "eval.video=true", f"run_dir={tmp_path / 'run'}"], quiet=True)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("env", "names"),
    [
        (["env=breakout"], ["NOOP", "FIRE", "RIGHT", "LEFT"]),
        (["env=minatar", "env.id=MinAtar/Breakout-v1"], ["nothing", "left", "right"]),
        (["env=vizdoom", "env.id=VizdoomBasic-v1"], ["nothing", "attack", "move_right", "move_left"]),
        (["env=fetch"], ["left", "right", "forward", "pickup"]),
        ([*SPACES, "env.kwargs.observation=grey", "env.kwargs.action=offset"], ["-1", "0", "1"]),
    ],
)
def test_actions_have_the_envs_names(env, names):
    camera = Camera(compose(env).env, "--video")
    camera.pool.close()
    assert camera.action_names == names


@pytest.mark.parametrize("module", ["av", "pygame"])
def test_a_missing_package_names_the_extra_and_an_earlier_video_stays(
    saved_run, refusal, tmp_path, monkeypatch, module
):
    path = tmp_path / "clip.mp4"
    path.write_text("earlier")
    monkeypatch.setitem(sys.modules, module, None)
    assert "'video' extra" in refusal(saved_run(), "--video", path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_render_without_a_display_points_to_video(saved_run, refusal, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert "--render needs a display, and none was found. Use --video" in refusal(saved_run(*PAINTER), "--render")
