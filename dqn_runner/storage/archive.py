"""Nested state in one `.npz` file: the arrays as they are, and the rest as JSON. Reading one never runs code."""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dqn_runner.errors import InputError
from dqn_runner.storage.files import replacing
from dqn_runner.system.resources import available_bytes

FORMAT_VERSION = 2
"""Of checkpoints and of every file in them."""

_SURELY_FITS = 1 << 27


class Damaged(InputError):
    """A stored file is missing, cut off or altered."""


def check_version(version: Any, path: Path) -> None:
    if not isinstance(version, int):
        raise Damaged(f"{path} has no format version.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade dqn-runner."
        )


def check_unpacked_size(content: zipfile.ZipFile | None, path: Path) -> None:
    size = sum(member.file_size for member in content.infolist()) if content else 0
    if size > _SURELY_FITS and size > (free := available_bytes()):
        raise InputError(
            f"{path} unpacks to {size / 1e9:,.1f} GB, and {free / 1e9:.1f} GB of memory is free. "
            "Split it into smaller files, or use a machine with more."
        )


def write(path: Path, state: Mapping[str, Any]) -> None:
    """Tuples come back as lists; all else comes back as it was."""
    arrays: dict[str, Any] = {}

    def pack(value: Any) -> Any:
        if isinstance(value, np.ndarray | torch.Tensor):
            name, tensor = str(len(arrays)), isinstance(value, torch.Tensor)
            arrays[name] = value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value
            return {"tensor" if tensor else "array": name}
        if isinstance(value, Mapping):
            return {"items": [[pack(key), pack(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            return [pack(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    index = json.dumps({"format_version": FORMAT_VERSION, "state": pack(state)})
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {"index": np.frombuffer(index.encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(path: Path) -> dict[str, Any]:
    def unpack(value: Any) -> Any:
        if isinstance(value, list):
            return [unpack(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "items" in value:
            return {key: unpack(item) for key, item in value["items"]}
        return arrays[value["array"]] if "array" in value else torch.from_numpy(arrays[value["tensor"]])

    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            check_unpacked_size(arrays.zip, path)
            index = json.loads(arrays["index"].tobytes())
            check_version(index["format_version"], path)
            return unpack(index["state"])
    except (InputError, MemoryError):
        raise
    except Exception as error:  # zipfile, NumPy and json each have several ways to say so
        raise Damaged(f"{path} is damaged ({type(error).__name__}).") from error
