"""A run's checkpoints. docs/runs.md describes the files."""

import itertools
import json
import re
import shutil
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dqn_runner.errors import InputError, as_argument
from dqn_runner.storage import archive
from dqn_runner.storage.archive import Damaged
from dqn_runner.storage.files import PARTIAL, checksum, replacing, sync_folder

STATE, POLICY, MANIFEST = "state.npz", "policy.npz", "manifest.json"
_SEGMENT = re.compile(r"\.?\d{12}-[0-9a-f]{8}\.npz(\.partial)?")


class Loaded(NamedTuple):
    path: Path
    state: dict[str, Any]
    replay: Path | None  # the folder of its replay's segments, if they are whole


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.replay = folder / "replay"
        self.best = folder / "best.npz"
        # So that a save costs the same however many are kept: each with its segments (None if its manifest is damaged),
        # oldest first, and how many checkpoints need each segment.
        self._kept: deque[tuple[Path, tuple[str, ...] | None]] | None = None
        self._users: Counter[str] = Counter()
        self._unsure = False  # a damaged manifest may name any segment

    def snapshot(self, step: int) -> Path:
        return self.folder / "snapshots" / f"step_{step:010d}.npz"

    def snapshots(self, before: int) -> list[Path]:
        """Oldest first."""
        return sorted(path for path in self.folder.glob("snapshots/step_*.npz") if path < self.snapshot(before))

    def newest_first(self) -> list[Path]:
        found = [path for path in self.folder.glob("step_*") if re.fullmatch(r"step_\d+", path.name)]
        return sorted(found, key=step_of, reverse=True)

    def save(self, step: int, state: Mapping[str, Any], policy: Mapping[str, Any], replay: Mapping[str, str]) -> None:
        """`replay` has the checksum of each segment that this checkpoint needs; they are already written."""
        path = self.folder / f"step_{step:010d}"
        partial = path.with_name(f".{path.name}{PARTIAL}")
        partial.mkdir(parents=True, exist_ok=True)
        archive.write(partial / STATE, state)
        archive.write(partial / POLICY, policy)
        files = {name: checksum(partial / name) for name in (STATE, POLICY)}
        manifest = {"format_version": archive.FORMAT_VERSION, "step": step, "files": files, "replay": dict(replay)}
        with replacing(partial / MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        sync_folder(partial)
        partial.rename(path)
        sync_folder(self.folder)
        self._count(path, replay)

    def prune(self, keep: int) -> None:
        """Remove all but the newest checkpoints, and the segments that only those needed."""
        if self._kept is None:
            self.sweep_up()
        assert self._kept is not None
        while len(self._kept) > keep:
            path, segments = self._kept.popleft()
            if path.exists():
                _discard(path)
            self._users.subtract(segments or ())
            self._remove_segments(segments or ())
            if segments is None:
                self.sweep_up()

    def sweep_up(self) -> None:
        """Take stock of the folder, and remove what a crash or a failed save left half written."""
        for path in self.folder.glob(f".*{PARTIAL}"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        self._kept, self._users, self._unsure = deque(), Counter(), False
        for path in reversed(self.newest_first()):
            try:
                self._count(path, _manifest(path)["replay"])
            except Damaged:
                self._kept.append((path, None))
                self._unsure = True
        self._remove_segments([path.name for path in self.replay.glob("*") if _SEGMENT.fullmatch(path.name)])

    def _count(self, checkpoint: Path, segments: Iterable[str]) -> None:
        if self._kept is not None:
            self._kept.append((checkpoint, tuple(segments)))
            self._users.update(self._kept[-1][1])

    def _remove_segments(self, names: Iterable[str]) -> None:
        for name in () if self._unsure else names:
            if self._users[name] <= 0:
                (self.replay / Path(name).name).unlink(missing_ok=True)

    def set_apart_after(self, step: int, others: Sequence[Path], copied: Sequence[Path]) -> Path | None:
        """Go back to `step`. Later weights, and `others`, move to a folder of their own, which is returned.

        If later checkpoints are given up, the files in `copied` are copied there, as they are about to be cut back.
        """
        later = [path for path in self.newest_first() if step_of(path) > step]
        snapshots = [path for path in self.snapshot(0).parent.glob("step_*.npz") if _is_after(path, step)]
        others = [path for path in others if _is_after(path, step)]
        if not (later or snapshots or others):
            return None
        apart = next(path for n in itertools.count(1) if not (path := self.folder / "set_apart" / str(n)).exists())
        apart.mkdir(parents=True)
        for path in filter(Path.exists, copied if later else ()):
            shutil.copy2(path, apart)
        for path in later:
            if (path / POLICY).exists():
                shutil.copy2(path / POLICY, apart / f"{path.name}.npz")
            _discard(path)
        for path in (*snapshots, *others):
            path.replace(apart / path.name)
        return apart

    def read_policy(self, checkpoint: Path) -> dict[str, Any]:
        _verify(checkpoint, {POLICY: _manifest(checkpoint)["files"].get(POLICY)})
        return archive.read(checkpoint / POLICY)

    def load(self, only: Path | None, need_replay: bool, notify: Callable[[str], None]) -> Loaded | None:
        """The newest whole checkpoint, or the one asked for. None if the run has yet to save one."""
        if only is not None and only not in [path.resolve() for path in self.newest_first()]:
            raise InputError(
                f"{only} is not a whole checkpoint. For weights alone, use {as_argument('init_from', only)}"
            )
        faults: list[Damaged] = []
        only_replay = False
        for path in [only] if only else self.newest_first():
            try:
                manifest = _manifest(path)
                _verify(path, {name: manifest["files"].get(name) for name in (STATE, POLICY)})
                replay: Path | None = self.replay
                try:
                    _verify(self.replay, manifest["replay"])
                except Damaged:
                    only_replay, replay = True, None
                    if need_replay:
                        raise
                loaded = Loaded(path, archive.read(path / STATE), replay)
            except Damaged as fault:
                faults.append(fault)
                continue
            if faults:
                notify(f"{faults[0]} Falling back to the checkpoint before it, {path.name}.")
            return loaded
        if faults:
            fix = "add checkpoint.replay=false to resume without the replay" if only_replay else "start a new run"
            raise InputError(f"{faults[0]} No whole checkpoint is left to use. Restore the file from a copy, or {fix}.")
        return None


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step_"))


def _is_after(path: Path, step: int) -> bool:
    return path.stem[5:].isdigit() and int(path.stem[5:]) > step


def _manifest(checkpoint: Path) -> dict[str, Any]:
    path = checkpoint / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        archive.check_version(manifest["format_version"], path)
        whole = manifest["step"] == step_of(checkpoint) and all(type(manifest[k]) is dict for k in ("files", "replay"))
    except (OSError, ValueError, KeyError, TypeError):
        whole = False
    if not whole:
        raise Damaged(f"{path} is damaged or missing.")
    return manifest


def _verify(folder: Path, checksums: Mapping[str, str]) -> None:
    for name, expected in checksums.items():
        path = folder / Path(name).name
        if not path.is_file() or checksum(path) != expected:
            raise Damaged(f"{path} is damaged or missing.")


def _discard(checkpoint: Path) -> None:
    """Renamed first, so that a crash cannot leave half of a checkpoint under a whole one's name."""
    doomed = checkpoint.with_name(f".old-{checkpoint.name}{PARTIAL}")
    shutil.rmtree(doomed, ignore_errors=True)
    shutil.rmtree(checkpoint.rename(doomed))
