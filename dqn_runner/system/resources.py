"""The cores and the memory that this process may use."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from dqn_runner.errors import InputError

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    """Within the CPU quota of a container or a batch job, rounded up."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if (cap := os.environ.get("DQN_RUNNER_CORES", "")).isdigit():
        limits.append(int(cap))
    for group, unified in _groups("cpu"):
        with suppress(OSError, ValueError):  # no limit is "max", or in version 1 a quota of -1
            names = ["cpu.max"] if unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
            quota, period = map(int, " ".join((group / name).read_text() for name in names).split())
            if quota > 0:
                limits.append(-(-quota // period))
    return max(1, min(limits))


def _groups(controller: str) -> Iterator[tuple[Path, bool]]:
    """This process's control groups and their parents, each with whether it is of version 2."""
    lines = ["0::/", f"1:{controller}:/"]
    with suppress(OSError):
        lines += MEMBERSHIP.read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            for each in (Path(group), *Path(group).parents):
                yield CGROUPS / controllers / each.relative_to("/"), not controllers


def available_bytes() -> int:
    """Free memory, within the limit of a container, a batch job or `ulimit -v` if there is one."""
    limits = [psutil.virtual_memory().available]
    for group, unified in _groups("memory"):
        file = group / ("memory.max" if unified else "memory.limit_in_bytes")
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()) - psutil.Process().memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(cap - psutil.Process().memory_info().vms)
    return min(limits)


def require_posix(what: str, instead: str) -> None:
    """For what shares memory with other processes, or signals their groups."""
    if sys.platform == "win32":
        raise InputError(f"{what} needs Linux or macOS. On Windows, use WSL, or {instead}.")
