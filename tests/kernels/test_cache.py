"""Where compiled kernels are kept."""

import numba
import numpy as np
import pytest

from dqn_runner.system import compiling


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """Finds the cache of an install in `tmp_path`. A file where a folder should be stops even root from writing."""
    (tmp_path / "kernels").mkdir()
    monkeypatch.setattr(compiling, "PACKAGE", tmp_path)
    monkeypatch.setattr(compiling, "cache_folder", compiling.cache_folder.__wrapped__)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return compiling.cache_folder


def doubled(x):
    return 2 * x[0]


def test_a_read_only_install_uses_the_users_cache_or_none(folder, tmp_path):
    assert folder().is_relative_to(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").rename(tmp_path / "away")
    (tmp_path / "__pycache__").touch()
    assert compiling.kernel(doubled)(np.ones(1)) == 2
    assert list((tmp_path / "home").rglob("*.nbc"))

    (tmp_path / "home").rename(tmp_path / "gone")
    (tmp_path / "home").touch()
    assert folder() is None
    assert compiling.kernel(doubled)(np.ones(1)) == 2


def test_each_processor_and_each_version_of_the_source_has_a_folder_of_its_own(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "shared"))
    found = [folder(), folder()]
    monkeypatch.setattr(numba.config, "CPU_NAME", "another")
    found.append(folder())
    (tmp_path / "kernels/new.py").write_text("changed = True")
    found.append(folder())
    assert len(set(found)) == 3
    assert all(each.is_relative_to(tmp_path / "shared") for each in found)
