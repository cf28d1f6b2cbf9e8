import io
import json
import zipfile

import numpy as np
import pytest
import torch
from envs_for_tests import assert_same

from dqn_runner.storage import archive
from dqn_runner.storage.files import replacing


def test_state_comes_back_as_it_was(tmp_path):
    state = {
        "items": {"array": "0", 3: None, "tensor": [1.5, True, "é", 2**100, float("inf")]},
        "arrays": [np.arange(6, dtype=np.uint8).reshape(2, 3).T, np.zeros((0, 2), bool), np.array(0.1)],
    }
    images = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    archive.write(tmp_path / "a.npz", {**state, "images": images})
    found = archive.read(tmp_path / "a.npz")
    assert torch.equal(found.pop("images"), images)
    assert_same(found, state)


def test_pickled_objects_are_neither_written_nor_read(tmp_path):
    path, objects = tmp_path / "a.npz", np.array([{}], object)
    with pytest.raises(ValueError, match="pickle"):
        archive.write(path, {"x": objects})
    assert not list(tmp_path.iterdir())
    index = json.dumps({"format_version": 1, "state": {"items": [["x", {"array": "0"}]]}})
    with zipfile.ZipFile(path, "w") as file:
        for name, array in {"index": np.frombuffer(index.encode(), np.uint8), "0": objects}.items():
            np.save(content := io.BytesIO(), array)
            file.writestr(f"{name}.npy", content.getvalue())
    with pytest.raises(archive.Damaged):
        archive.read(path)


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    def write():
        with replacing(tmp_path / "file") as file:
            file.write(b"half")
            raise OSError("full")

    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="full"):
        write()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
