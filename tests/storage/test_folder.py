import re
import shlex
from datetime import datetime
from unittest import mock

import pytest
import yaml
from run_tools import assert_same_run, contents, resume, run, settings

from dqn_runner import train
from dqn_runner.errors import InputError
from dqn_runner.learning.loop import Loop
from dqn_runner.storage import folder as folders
from dqn_runner.storage.folder import RunFolder


def test_two_runs_in_one_second_get_two_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folders, "datetime", mock.Mock(now=lambda: datetime(2020, 1, 1)))
    monkeypatch.setattr(folders, "secrets", mock.Mock(token_hex=mock.Mock(side_effect=["aa", "aa", "bb"])))
    first, second = (train(settings("env.id=toy_envs:Corridor-v0"), quiet=True)["run_dir"] for _ in range(2))
    assert first != second
    assert first.startswith("outputs/")
    assert shlex.quote(first) == first
    assert resume(first, "total_steps=130")["steps"] == 130


def test_a_used_folder_is_refused_untouched(tmp_path):
    run(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=re.escape(f"resume={tmp_path}")):
        run(tmp_path, "seed=1")
    assert contents(tmp_path) == before


def test_a_run_that_is_still_going_cannot_be_resumed(tmp_path, monkeypatch):
    metrics, refusals = Loop.metrics, []

    def intrude(trainer):
        if trainer.step == 60 and not refusals:
            assert RunFolder(tmp_path).is_live()
            before = contents(tmp_path)
            with pytest.raises(InputError) as refusal:
                resume(tmp_path)
            assert contents(tmp_path) == before
            refusals.append(str(refusal.value))
        return metrics(trainer)

    monkeypatch.setattr(Loop, "metrics", intrude)
    assert run(tmp_path)["status"] == "finished"
    assert "still going" in refusals[0]
    assert not RunFolder(tmp_path).is_live()


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), (".", "is not a run")])
def test_resuming_what_is_no_run(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        resume(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_file_cannot_be_the_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Choose another run_dir"):
        run(tmp_path / "file")


def test_the_saved_config_repeats_the_run(tmp_path):
    run(tmp_path / "a", "seed=3 agent=qr buffer=[prioritized,nstep]")
    train({**yaml.safe_load((tmp_path / "a" / "config.yaml").read_text()), "run_dir": str(tmp_path / "b")}, quiet=True)
    assert_same_run(tmp_path / "b", tmp_path / "a")
