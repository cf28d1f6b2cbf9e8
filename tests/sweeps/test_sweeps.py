"""Real sweeps, in real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from dqn_runner.system.resources import cores

DQN_RUN = str(Path(sys.executable).with_name("dqn-run"))
SMALL = [
    *("env=gym", "env.id=faulty_env:Faulty-v0", "total_steps=400", "network.hidden=[8]", "compile=false", "device=cpu"),
    *("agent.learning_starts=50", "agent.train_every=8", "checkpoint.every=100", "log_every=100", "eval.episodes=2"),
]
GRID = ["-m", *SMALL, "seed=1,2", "env.kwargs.fault=none,crawl"]
PARALLEL = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
SEARCH = [
    *("-m", *SMALL, "env.kwargs.fault=crawl", "hydra/sweeper=optuna", "optimizer.lr=tag(log,interval(1e-4,1e-1))"),
    *("hydra.sweeper.sampler.n_startup_trials=2", *PARALLEL),
]


class Workplace:
    def __init__(self, path):
        self.path = path
        self.started = []
        shutil.copy(Path(__file__).with_name("faulty_env.py"), path)

    def start(self, *args):
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [DQN_RUN, *args], cwd=self.path, stdout=pipe, stderr=pipe, text=True, process_group=0
        )
        self.started.append(process)
        return process

    def run(self, *args, status=0):
        return self.finish(self.start(*args), status)

    def finish(self, process, status):
        out, err = process.communicate(timeout=300)
        assert process.returncode == status, out + err
        assert "Traceback" not in out + err
        return out, err

    def start_and_catch(self, *args, jobs=1):
        """The sweep's process, once `jobs` jobs are crawling, and their processes."""
        (self.path / "crawl").touch()
        process = self.start(*args)
        until(lambda: len(self.seen("crawl")) >= jobs or process.poll() is not None)
        assert process.poll() is None, process.communicate()
        return process, [psutil.Process(int(path.stem.split("-")[1])) for path in self.seen("crawl")]

    def release(self):
        (self.path / "crawl").unlink()

    def seen(self, fault):
        return list(self.path.glob(f"{fault}-*.seen"))

    def jobs(self, sweep):
        return json.loads((self.path / sweep / "sweep.json").read_text())["jobs"]

    def summary(self, run):
        return json.loads((self.path / run / "summary.json").read_text())

    def result(self, run):
        lines = [json.loads(line) for line in (self.path / run / "metrics.jsonl").read_text().splitlines()]
        untimed = [{key: value for key, value in line.items() if "second" not in key} for line in lines]
        return self.summary(run)["status"], self.summary(run)["weights_sha256"], untimed

    def results(self, sweep):
        return [self.result(f"{sweep}/{job['folder']}") for job in self.jobs(sweep)]


def until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def work(tmp_path):
    workplace = Workplace(tmp_path)
    yield workplace
    for process in workplace.started:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    workplace = Workplace(tmp_path_factory.mktemp("unbroken"))
    workplace.run(*GRID, "hydra.sweep.dir=sweep")
    assert len(workplace.seen("*")) == 4, "each job has a process of its own"
    results = workplace.results("sweep")
    assert results[0] == results[1] != results[2], "a job's place in the sweep does not change its result"
    return results


def test_a_killed_sweep_resumes_elsewhere_and_in_parallel_to_the_same_results(work, unbroken):
    driver, _ = work.start_and_catch(*GRID, "hydra.sweep.dir=sweep")
    assert "still running" in work.run("resume=sweep", status=2)[1]
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    until(lambda: all(map(gone, family)))
    work.release()
    assert not (work.path / "sweep/2").exists()
    assert "resume=sweep" in work.run(*GRID, "hydra.sweep.dir=sweep", status=2)[1]

    moved = (work.path / "sweep").rename(work.path / "moved (2)")
    finished = {path: path.stat().st_mtime_ns for path in (moved / "0").rglob("*")}
    work.run("resume=moved (2)", *PARALLEL)
    assert work.results("moved (2)") == unbroken
    assert finished == {path: path.stat().st_mtime_ns for path in (moved / "0").rglob("*")}


def test_ctrl_c_saves_every_job_and_a_resume_can_raise_the_budget(work, unbroken):
    driver, _ = work.start_and_catch(*GRID, *PARALLEL, "total_steps=300", "hydra.sweep.dir=sweep", jobs=2)
    family = psutil.Process(driver.pid).children(recursive=True)
    (tracker,) = (process for process in family if "resource_tracker" in " ".join(process.cmdline()))
    os.killpg(driver.pid, signal.SIGINT)
    work.finish(driver, 130)
    assert all(gone(process) for process in family if process != tracker)
    until(lambda: gone(tracker))  # Python's own helper, which starts to exit only when the driver has
    assert [work.summary(f"sweep/{job}")["status"] for job in range(4)] == ["finished", "interrupted"] * 2
    assert all(int(path.read_text()) == max(1, cores() // 2) for path in work.seen("*"))

    work.release()
    work.run("resume=sweep", "total_steps=400")
    assert [result[:2] for result in work.results("sweep")] == [result[:2] for result in unbroken]


def test_failures_are_reported_and_stop_no_other_job(work):
    out, err = work.run("-m", *SMALL, "env.kwargs.fault=none,raise,die,crawl", status=1)
    (sweep,) = (work.path / "outputs").iterdir()
    assert [work.summary(sweep / str(job))["status"] for job in range(4)] == [
        "finished",
        "failed",
        "failed",
        "finished",
    ]
    for job, cause in ((1, "the [bold]pole[/] snapped"), (2, "killed by SIGKILL")):
        assert cause in (sweep / f"{job}/run.log").read_text()
        assert cause in err
        assert cause in out
        assert f"{job}/run.log" in out
    assert "2 of 4 jobs finished, 2 failed" in out


def test_a_job_that_cannot_start_is_found_before_any_runs(work):
    _, err = work.run("-m", "env=gym", "env.id=CartPole-v1,Pendulum-v1", status=2)
    assert "Pendulum-v1" in err
    assert not (work.path / "outputs").exists()


@pytest.mark.slow
def test_a_preempted_submitit_job_saves_and_continues(work, unbroken):
    args = ["-m", *SMALL, "seed=1", "env.kwargs.fault=crawl", "hydra/launcher=submitit_local", "hydra.sweep.dir=sweep"]
    driver, (job,) = work.start_and_catch(*args, "checkpoint.every=0")
    job.send_signal(signal.SIGUSR2)
    until(lambda: gone(job))
    saved = work.summary("sweep/0")["steps"]
    assert saved >= 250
    work.release()
    work.finish(driver, 0)
    assert work.results("sweep") == [unbroken[1]]
    assert f"Resumed at step {saved} " in (work.path / "sweep/0/run.log").read_text()


@pytest.mark.slow
def test_a_stopped_search_resumes_to_the_same_trials(work):
    driver, jobs = work.start_and_catch(*SEARCH, "hydra.sweeper.n_trials=2", "hydra.sweep.dir=broken", jobs=2)
    driver.terminate()
    work.finish(driver, 143)
    assert all(map(gone, jobs))
    assert work.summary("broken/1")["status"] == "interrupted"
    work.release()
    work.run("resume=broken", "hydra.sweeper.n_trials=4")
    out, _ = work.run(*SEARCH, "hydra.sweeper.n_trials=4", "hydra.sweep.dir=whole")

    assert work.jobs("broken") == work.jobs("whole")
    assert work.results("broken") == work.results("whole")
    assert len({job["config"]["optimizer"]["lr"] for job in work.jobs("whole")}) == 4
    scores = [work.summary(f"whole/{job}")["eval_return_mean"] for job in range(4)]
    assert f"Best: job {scores.index(max(scores))}," in out


@pytest.mark.slow
def test_failed_trials_do_not_stop_a_search(work):
    args = ["-m", *SMALL, "hydra/sweeper=optuna", "env.kwargs.fault=raise", "seed=range(9)", "hydra.sweeper.n_trials=2"]
    assert "0 of 2 jobs finished, 2 failed" in work.run(*args, status=1)[0]


@pytest.mark.slow
def test_callbacks_run_in_each_job(work):
    callback = "callbacks=[{_target_:faulty_env.StopEarly}]"
    work.run("-m", *SMALL, "seed=1,2", "agent=munchausen", callback, *PARALLEL, "hydra.sweep.dir=sweep")
    assert [work.summary(f"sweep/{job}")["steps"] for job in (0, 1)] == [100, 200]
