"""Where a result came from."""

import platform
import shlex
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from dqn_runner.config.secrets import without_passwords

_PACKAGES = ("dqn-runner", "torch", "numpy", "numba", "gymnasium", "ale-py", "hydra-core")


def provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    commit, changes = _git("rev-parse", "HEAD"), _git("status", "--porcelain", "--untracked-files=no")
    return {
        "versions": versions,
        "command": shlex.join([Path(sys.argv[0]).name, *without_passwords(sys.argv[1:])]) if sys.argv else "",
        "git_commit": commit,
        "git_dirty": None if commit is None or changes is None else bool(changes),
    }


def _git(*arguments: str) -> str | None:
    try:
        command = ["git", "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=10).stdout.strip()
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
