"""A replay on disk, as segments that successive checkpoints share: a save writes only the rows that are new."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn_runner.replay.store import Store
from dqn_runner.storage import archive
from dqn_runner.storage.files import checksum, sync_folder

MERGED, SMALL_BYTES = 16, 1 << 20


class SegmentLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._segments: list[dict[str, Any]] = []

    @property
    def files(self) -> dict[str, str]:
        """The checksum of each file that the last save needs."""
        return {segment["file"]: segment["sha256"] for segment in self._segments}

    def save(self, folder: Path | None) -> dict[str, Any]:
        """Write what is new, and return the record of all segments. With no folder, the replay is not saved."""
        store = self._store
        if folder is None:
            self._segments = []
            return {"segments": []}
        folder.mkdir(parents=True, exist_ok=True)
        segments, level = self._without_small_tail([each for each in self._segments if store.needs(each["stop"])])
        saved = segments[-1]["stop"] if segments else [0] * store.num_envs
        for segment in store.segments(saved):
            path = folder / f"{sum(segment['first']):012d}-{secrets.token_hex(4)}.npz"
            archive.write(path, segment)
            segments.append({"file": path.name, "sha256": checksum(path), "stop": segment["stop"]})
            if path.stat().st_size < SMALL_BYTES:
                segments[-1]["merges"] = level
        sync_folder(folder)
        self._segments = segments
        return {"segments": segments}

    @staticmethod
    def _without_small_tail(segments: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], int]:
        """Many small segments are written again as one, or frequent checkpoints would each list thousands.

        Also returns how many times the rows that are left out will then have been merged.
        """
        level = 0
        while len(segments) >= MERGED and all(each.get("merges") == level for each in segments[-MERGED:]):
            segments, level = segments[:-MERGED], level + 1
        return segments, level

    def load(self, record: Mapping[str, Any], folder: Path | None) -> bool:
        """Fill the store. False if there is nothing to fill it from."""
        self._segments = list(record["segments"]) if folder else []
        for segment in self._segments:
            assert folder is not None
            self._store.restore(archive.read(folder / segment["file"]))
        return bool(self._segments)
