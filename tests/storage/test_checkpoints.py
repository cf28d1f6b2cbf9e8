import errno
import json
import shutil

import pytest
from processes import exit_status, limit_file_size
from run_tools import assert_same_run, checkpoints, contents, resume, run, settings, stopped, summary

from dqn_runner.errors import InputError, RunError
from dqn_runner.replay import store
from dqn_runner.storage import archive
from dqn_runner.storage.checkpoints import Checkpoints


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    folder = tmp_path_factory.mktemp("straight")
    run(folder)
    return folder


@pytest.fixture(scope="module")
def stopped_at_100(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    with stopped(100):
        run(folder)
    assert checkpoints(folder) == [80, 100]
    return folder


@pytest.fixture
def folder(stopped_at_100, tmp_path):
    return shutil.copytree(stopped_at_100, tmp_path / "run")


def file_of(folder, step, name):
    """`name` may be a place in the checkpoint's list of segments."""
    checkpoint = folder / "checkpoints" / f"step_{step:010d}"
    if isinstance(name, str):
        return checkpoint / name
    return (
        folder / "checkpoints" / "replay" / list(json.loads((checkpoint / "manifest.json").read_text())["replay"])[name]
    )


def cut(path):
    path.write_bytes(path.read_bytes()[:50])


def alter(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def remove(path):
    path.unlink()


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("state.npz", cut),
        ("state.npz", alter),
        ("policy.npz", remove),
        ("manifest.json", cut),
        (-1, alter),
        (-1, remove),
    ],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(folder, straight, capsys, name, damage):
    damage(path := file_of(folder, 100, name))
    resume(folder)
    notice = capsys.readouterr().err
    assert path.name in notice
    assert "Falling back to the checkpoint before it, step_0000000080" in notice
    assert_same_run(folder, straight)


def test_with_none_whole_it_is_refused_untouched(folder):
    for step in (80, 100):
        cut(file_of(folder, step, "state.npz"))
    before = contents(folder)
    with pytest.raises(InputError, match="No whole checkpoint"):
        resume(folder)
    assert contents(folder) == before


def test_the_advice_for_a_lost_replay_works(folder, capsys):
    shutil.rmtree(folder / "checkpoints" / "replay")
    with pytest.raises(InputError, match=r"checkpoint\.replay=false"):
        resume(folder)
    assert resume(folder, "checkpoint.replay=false")["status"] == "finished"
    assert "no replay" in capsys.readouterr().err


def test_a_newer_checkpoint_is_refused_untouched(folder):
    path = file_of(folder, 100, "manifest.json")
    path.write_text(json.dumps({"format_version": archive.FORMAT_VERSION + 1}))
    before = contents(folder)
    with pytest.raises(InputError, match="Upgrade dqn-runner"):
        resume(folder)
    assert contents(folder) == before


def test_a_named_checkpoint_is_the_one_resumed(folder, straight):
    resume(folder / "checkpoints" / "step_0000000080")
    assert "Resumed at step 80 " in (folder / "run.log").read_text()
    assert_same_run(folder, straight)


@pytest.mark.parametrize("name", ["summary.json", "checkpoints/best.npz"])
def test_what_a_checkpoint_also_holds_may_be_lost(folder, straight, name):
    cut(folder / name)
    resume(folder)
    assert_same_run(folder, straight)


def test_each_save_writes_only_new_rows_and_old_segments_go(tmp_path, monkeypatch):
    written, write = [], archive.write

    def recording(path, state):
        if path.parent.name == "replay":
            written.append((*state["first"], *state["stop"], len(state["columns"]["reward"]["values"])))
        write(path, state)

    monkeypatch.setattr(archive, "write", recording)
    endless = "env.id=envs_for_tests:Counter-v0 env.kwargs.length=1000"
    run(tmp_path, endless, "total_steps=200 checkpoint.snapshot_every=50")
    resume(tmp_path, "total_steps=400")
    assert written == [(step, step + 41, 41) for step in range(0, 400, 40)]
    assert checkpoints(tmp_path) == [360, 400]
    assert sorted(int(path.name[:12]) for path in tmp_path.glob("checkpoints/replay/*")) == [240, 280, 320, 360]
    assert len(list(tmp_path.glob("checkpoints/snapshots/*"))) == 8


def test_a_large_save_is_cut_into_pieces(tmp_path, straight, monkeypatch):
    monkeypatch.setattr(store, "SEGMENT_BYTES", 300)
    with stopped(110):
        run(tmp_path, "checkpoint.every=0")
    assert len(list(tmp_path.glob("checkpoints/replay/*"))) == 9
    resume(tmp_path)
    assert_same_run(tmp_path, straight)


@pytest.mark.parametrize("failing", ["replay", "state.npz", "policy.npz"])
def test_a_full_disk_during_a_save_loses_nothing(folder, straight, monkeypatch, failing):
    write, before = archive.write, contents(folder / "checkpoints")

    def full(path, state):
        if failing in path.parts[-2:]:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(path, state)

    with monkeypatch.context() as patch:
        patch.setattr(archive, "write", full)
        with pytest.raises(RunError, match=r"(?s)step 120: The disk is full.*step_0000000100, is intact"):
            resume(folder)
    assert summary(folder)["status"] == "failed"
    assert contents(folder / "checkpoints").keys() == before.keys()
    resume(folder)
    assert_same_run(folder, straight)


def test_a_real_limit_on_file_size_exits_with_1_and_can_be_resumed(tmp_path):
    longer = "total_steps=600 log_every=1"  # the logs outgrow the limit, well after the first checkpoint
    assert exit_status(limit_file_size, settings(longer, f"run_dir={tmp_path / 'run'}"), 40_000) == 1
    assert "The disk is full" in summary(tmp_path / "run")["error"]
    assert Checkpoints(tmp_path / "run" / "checkpoints").newest_first()
    resume(tmp_path / "run")
    run(tmp_path / "straight", longer)
    assert_same_run(tmp_path / "run", tmp_path / "straight")
