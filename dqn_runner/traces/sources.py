"""Finding traces and reading their arrays. Nothing here runs code from a file, or downloads one."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.errors import InputError, import_extra
from dqn_runner.storage.archive import check_unpacked_size
from dqn_runner.traces.layout import MASKS, STEP_INFO, leaves


class Trace(NamedTuple):
    origin: str  # what a message calls it
    arrays: dict[str, np.ndarray]


def read_traces(source: str, key: str = "buffer.preload") -> Iterator[Trace]:
    """A file, the files of a folder, or the episodes of a Minari dataset, one at a time."""
    path = Path(source)
    try:
        if path.is_file():
            return map(_read_npz, [path])
        if path.is_dir() and (files := _npz_files(path)):
            return map(_read_npz, files)
        root = Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()
        for folder in (path / "data", path) if path.exists() else (root / source / "data",):
            if (folder / "metadata.json").is_file():
                return _read_minari(folder)
    except OSError as error:
        raise InputError(f"{key}={source} cannot be read ({error.strerror}). Check the path.") from error
    fault = "holds no .npz file" if path.exists() else f"is no file or folder, nor a Minari dataset in {root}"
    raise InputError(f"{key}={source} {fault}. Check the path, or record traces with dqn-eval RUN --record DIR.")


def _npz_files(folder: Path) -> list[Path]:
    """In the order of their numbers: 2.npz comes before 10.npz."""
    files = [path for path in folder.iterdir() if path.suffix.lower() == ".npz" and not path.name.startswith(".")]
    return sorted(files, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def _read_npz(path: Path) -> Trace:
    arrays, name = {}, None
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            check_unpacked_size(archive.zip, path)
            for name in archive.files:
                arrays[name] = np.asarray(archive[name])
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{path}: '{name}' does not fit in memory. Save fewer episodes in a file.") from None
    except Exception as error:  # zipfile, zlib and NumPy each have several ways to say so
        if name is None:
            reason = getattr(error, "strerror", None) or "it is cut off, or no .npz file"
            raise InputError(f"{path} cannot be read: {reason}. Save it with numpy.savez, or remove it.") from error
        if _holds_objects(path, name):
            raise InputError(
                f"{path}: '{name}' holds pickled objects, which are never loaded. Save arrays of numbers or strings, "
                "and each part of a Dict or Tuple observation as observations/KEY."
            ) from error
        raise InputError(f"{path}: '{name}' is cut off or damaged. Copy the file again, or remove it.") from error
    return Trace(str(path), arrays)


def _holds_objects(path: Path, name: str) -> bool:
    """NumPy's header for such an array has the type '|O'."""
    with suppress(Exception), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
        return b"|O" in member.read(1024).partition(b"}")[0]
    return False


def _read_minari(folder: Path) -> Iterator[Trace]:
    minari = import_extra("minari", "minari", f"The Minari dataset in {folder}")
    try:
        # Without them, Minari would import and run whatever the dataset names as its env.
        if not {"observation_space", "action_space"} <= json.loads((folder / "metadata.json").read_bytes()).keys():
            raise ValueError("metadata.json does not describe the spaces")
        dataset = minari.MinariDataset(folder)
        for episode in dataset.iterate_episodes():
            arrays = {name: value for name, _, value in leaves(dataset.observation_space, episode.observations)}
            arrays |= {name: getattr(episode, name) for name in ("actions", "rewards", "terminations", "truncations")}
            infos, steps = episode.infos or {}, len(episode.rewards)  # the first info is the reset's
            arrays |= {key: infos[key][-steps:] for key in STEP_INFO if key in infos}
            if ACTION_MASK in infos:
                arrays[MASKS] = infos[ACTION_MASK]
            yield Trace(f"{folder}, episode {episode.id}", {name: np.asarray(value) for name, value in arrays.items()})
    except Exception as error:
        raise InputError(
            f"{folder} cannot be read as a Minari dataset ({type(error).__name__}: {error}). "
            "Copy it again, or save it anew with this version of Minari."
        ) from error
