"""Finding runs and sweeps below a folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from dqn_runner.errors import InputError, printable

_RUN_FILES = {"config.yaml", "summary.json", "metrics.jsonl"}
_RUN_SUBFOLDERS = {"checkpoints", "tensorboard"}


def walk(paths: Sequence[Path]) -> Iterator[tuple[Path, set[str]]]:
    """Each folder once, however many paths and links lead to it, with the names of its files."""
    seen: set[Path] = set()
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long or forbidden)
            raise InputError(
                f"{printable(str(path))} does not exist. Name a run folder, a sweep folder or one above them."
            )
        for name, subfolders, files in os.walk(path, followlinks=True):
            folder = Path(name)
            if (real := folder.resolve()) in seen:
                subfolders.clear()
                continue
            seen.add(real)
            skipped = _RUN_SUBFOLDERS if "config.yaml" in files else ()
            subfolders[:] = sorted(sub for sub in subfolders if not sub.startswith(".") and sub not in skipped)
            yield folder, set(files)


def marks_a_run(files: set[str]) -> bool:
    return len(files & _RUN_FILES) >= 2  # any one of these names alone is too common


def last_written(folder: Path, files: set[str]) -> float:
    return max((folder / name).stat().st_mtime for name in files & {*_RUN_FILES, "sweep.json"})


def latest(root: Path) -> Path:
    """The run or the sweep that was written to last. A job stands for its sweep."""
    times, sweeps = {}, set()
    for folder, files in walk([root]) if root.is_dir() else ():
        if "sweep.json" in files:
            sweeps.add(folder)
        if "sweep.json" in files or marks_a_run(files):
            times[folder] = last_written(folder, files), folder.name
    if not times:
        raise InputError(f"resume=latest looks under {root}/, which has no run. Name the folder: resume=FOLDER")
    newest = max(times, key=times.__getitem__)
    return next((parent for parent in newest.parents if parent in sweeps), newest)
