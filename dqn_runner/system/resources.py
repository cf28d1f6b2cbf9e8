"""The cores and the memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def cores() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("DQN_RUNNER_CORES", "")
    return max(1, min(present, int(cap))) if cap.isdigit() else present


def _limit_files() -> Iterator[Path]:
    """The memory limits of this process's control groups and their parents, in version 2 and in version 1."""
    lines = ["0::/", "1:memory:/"]
    with suppress(OSError):
        lines += MEMBERSHIP.read_text().splitlines()
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            yield from (
                CGROUPS / controllers / each.relative_to("/") / name for each in (Path(group), *Path(group).parents)
            )


def available_bytes() -> int:
    """Free memory, within the limit of a container, a batch job or `ulimit -v` if there is one."""
    limits = [psutil.virtual_memory().available]
    for file in _limit_files():
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()) - psutil.Process().memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(cap - psutil.Process().memory_info().vms)
    return min(limits)
