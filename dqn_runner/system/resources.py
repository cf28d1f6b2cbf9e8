"""The cores and the memory that this process may use."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def cores() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("DQN_RUNNER_CORES", "")
    return max(1, min(present, int(cap))) if cap.isdigit() else present


def available_bytes() -> int:
    """Free memory, within the limit of a container, a batch job or `ulimit -v` if there is one."""
    limits = [psutil.virtual_memory().available]
    files = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]
    with suppress(OSError):
        group = Path("/sys/fs/cgroup" + Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
        files += [folder / "memory.max" for folder in (group, *group.parents)]
    for file in files:
        with suppress(OSError, ValueError):
            limits.append(int(file.read_text()) - psutil.Process().memory_info().rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        limits.append(cap - psutil.Process().memory_info().vms)
    return min(limits)
