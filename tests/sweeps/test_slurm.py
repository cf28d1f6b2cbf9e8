"""The SLURM launcher, against stand-ins for `sbatch`, `sacct` and `scancel`, and what else clusters do differently."""

import errno
import fcntl
import os
from pathlib import Path

import pytest
from run_tools import resume, run

from dqn_runner.errors import InputError
from dqn_runner.sweeps import settings
from dqn_runner.sweeps.launchers import processes
from dqn_runner.sweeps.launchers.submitit import SubmititJobs
from dqn_runner.sweeps.task import Task
from dqn_runner.system import resources

STAND_INS = {
    "sbatch": """
        last=$(sed -n 's/.*--array=0-\\([0-9]*\\).*/\\1/p' "$1")
        [ "${last:-0}" -le 1000 ] || { echo "Invalid job array specification" >&2; exit 1; }
        grep -e --array "$1" >> "$HERE/arrays"
        echo "Submitted batch job $(wc -l < "$HERE/arrays")"
    """,
    "sacct": 'echo "JobID|State|NodeList"; for i in 0 1; do echo "1_$i|$(cat "$HERE/state")|node"; done',
    "scancel": "",
    "srun": "",
}


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nHERE={tmp_path}\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return SubmititJobs(settings.read_launcher({"name": "submitit_slurm"}))


def tasks(folder, count):
    return [Task(folder / str(i), folder / "logs" / f"{i}.log", {"device": "auto"}, []) for i in range(count)]


def test_a_large_sweep_is_several_arrays_that_share_the_parallelism(slurm, tmp_path):
    slurm.start(tasks(tmp_path, 1003))
    assert (tmp_path / "arrays").read_text().split() == ["#SBATCH", "--array=0-999%128", "#SBATCH", "--array=0-2%3"]


@pytest.mark.parametrize("end", ["CANCELLED by 7", "PREEMPTED"])
def test_a_suspended_job_has_not_ended_and_a_preempted_one_has(slurm, tmp_path, end):
    slurm.start(tasks(tmp_path, 2))
    slurm.stop()  # from now on, each wait asks sacct
    for state in ("PENDING", "SUSPENDED", "CONFIGURING", "RUNNING"):
        (tmp_path / "state").write_text(state)
        assert slurm.wait(0) == {}
    (tmp_path / "state").write_text(end)
    assert [end.split()[0] in cause for cause in slurm.wait(0).values()] == [True, True]


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("5:memory:/slurm/job_1/step_0", "memory/slurm/job_1/memory.limit_in_bytes"),
        ("0::/slurm/job_1/step_0", "slurm/job_1/memory.max"),
    ],
)
def test_a_jobs_memory_limit_is_found_in_either_kind_of_cgroup(tmp_path, monkeypatch, line, file):
    (tmp_path / "membership").write_text(f"7:cpu,cpuacct:/slurm\n{line}\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    assert resources.available_bytes() < 1000


@pytest.mark.parametrize(
    ("line", "files", "expected"),
    [
        ("0::/pod/app", {"pod/cpu.max": "250000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("7:cpu,cpuacct:/job", {"cpu,cpuacct/job/cpu.cfs_quota_us": "400000"}, 4),
        ("7:cpu,cpuacct:/job", {"cpu,cpuacct/job/cpu.cfs_quota_us": "-1"}, 64),
    ],
)
def test_a_containers_cpu_quota_limits_its_cores(tmp_path, monkeypatch, line, files, expected):
    for name, content in {"membership": line, "cpu,cpuacct/job/cpu.cfs_period_us": "100000", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert resources.cores() == expected


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_with_no_locks_trains_and_resumes(tmp_path, monkeypatch, capsys, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    run(tmp_path, "total_steps=40")
    assert resume(tmp_path, "total_steps=60")["steps"] == 60
    assert "has no locks" in capsys.readouterr().err


def test_the_local_executor_obeys_its_gpu_and_memory_keys(monkeypatch):
    def launcher(**keys):
        made = SubmititJobs(settings.read_launcher({"name": "submitit_local", **keys}))
        made.check([])
        return made

    monkeypatch.setattr(processes, "probe", lambda tasks: ["0", "1", "2"])
    (task,) = tasks(Path(), 1)
    visible = [launcher(gpus_per_node=n)._call(task, 0).environment["CUDA_VISIBLE_DEVICES"] for n in (0, 1, 2)]
    assert visible == ["", "0", "0,1"]
    assert launcher(gpus_per_node=2).capacity == launcher(mem_gb=10**6).capacity == 1
    with pytest.raises(InputError, match="this machine has 3"):
        launcher(gpus_per_node=4)
