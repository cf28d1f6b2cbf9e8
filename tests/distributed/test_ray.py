"""Real Ray and real signals. A start is slow, so each test takes one through several scenes."""

import json
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

SMALL = [
    *("env=gym", "env.id=brittle_env:Brittle-v0", "device=cpu", "network.hidden=[16]", "eval.episodes=0"),
    *("agent.learning_starts=100", "agent.batch_size=8", "buffer.capacity=5000"),
]
TRAIN_EACH = """
import json, sys
import gymnasium
from dqn_runner import train
from dqn_runner.errors import RunnerError

results = []
for overrides in json.loads(sys.argv[1]):
    try:
        env = (lambda: gymnasium.make("brittle_env:Brittle-v0")) if "env.given=true" in overrides else None
        results.append(train(overrides, env=env, quiet=True))
    except RunnerError as error:
        results.append({"exit": error.exit_code, "error": str(error)})
json.dump(results, open("results.json", "w"))
"""
# `ray start` adds no second node while Ray is held to loopback.
TWO_NODES = """
import signal
from ray.cluster_utils import Cluster

cluster = Cluster()
cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", gcs_server_port=6379, include_dashboard=False)
cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1")
print("Both are up", flush=True)
signal.pause()
"""


def train_each(loopback, *runs, **environment):
    """Each run's summary or error, all from one process."""
    typed = [text.split() if text.startswith("resume=") else [*SMALL, *text.split()] for text in runs]
    loopback.run(sys.executable, "-c", TRAIN_EACH, json.dumps(typed), **environment)
    return json.loads((loopback.folder / "results.json").read_text())


def saved_step(folder):
    return max((int(path.name[5:]) for path in folder.glob("checkpoints/step_*")), default=0)


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.slow
def test_a_run_outlives_a_killed_worker_a_killed_driver_and_ctrl_c(loopback):
    folder = loopback.folder / "run"
    settings = ["distributed=async", "total_steps=1e9", "checkpoint.every=1000", "run_dir=run"]
    driver = loopback.start("dqn-run", *SMALL, *settings, DQN_RUNNER_CORES="1")
    loopback.wait_for(lambda: saved_step(folder), driver)
    assert "distributed.workers=2 share 1 core" in driver.output()

    def processes():
        return re.findall(r"Worker 1: process (\d+)", driver.output())

    os.kill(int(processes()[0]), signal.SIGKILL)
    loopback.wait_for(lambda: len(processes()) == 2, driver)
    assert "Worker 1 died. A new one starts from its checkpoint" in driver.output()
    replaced = saved_step(folder)
    since = '"worker": 1, "worker_step"'
    logged = (folder / "metrics.jsonl").read_text().count(since)
    loopback.wait_for(lambda: (folder / "metrics.jsonl").read_text().count(since) > logged + 10, driver)
    assert saved_step(folder) > replaced

    driver.kill()
    driver.wait()
    loopback.wait_for(lambda: not loopback.processes())

    killed = saved_step(folder)
    driver = loopback.start("dqn-run", "resume=run")
    loopback.wait_for(lambda: saved_step(folder) > killed, driver)
    os.killpg(driver.pid, signal.SIGINT)  # as a terminal does
    output = loopback.finish(driver, 130)
    assert not loopback.processes()
    assert f"Resumed at step {killed:,}" in output
    assert "Warning: Worker" not in output
    assert "Traceback" not in output
    summary = json.loads((folder / "summary.json").read_text())
    assert (summary["status"], summary["steps"]) == ("interrupted", saved_step(folder))
    steps = [row["step"] for row in rows(folder) if "episode_return" in row]
    assert steps == sorted(set(steps))


@pytest.mark.slow
def test_one_worker_equals_the_plain_run_and_one_that_keeps_dying_ends_it(loopback):
    alone = "distributed=sync distributed.workers=1"
    plain, one, given, dying = train_each(
        loopback,
        "total_steps=777 buffer=prioritized",
        f"total_steps=777 buffer=prioritized {alone}",
        f"total_steps=777 buffer=prioritized {alone} env.given=true",
        f"+env.kwargs.fault=die distributed.max_restarts=1 {alone}",
    )
    assert one["weights_sha256"] == given["weights_sha256"] == plain["weights_sha256"]
    assert dying["exit"] == 1
    assert "Worker 0 died. It has died 2 time(s)" in dying["error"]
    assert not loopback.processes()


@pytest.fixture
def cluster(loopback, tmp_path_factory):
    """Two nodes of one CPU, neither of which can see the driver's folder. Returns the driver's environment."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_TOKEN": "test"}
    hidden = ["unshare", "--mount", "sh", "-c", 'cd / && mount -t tmpfs none "$0" && exec "$@"', loopback.folder]
    nodes = loopback.start(
        *hidden, sys.executable, "-c", TWO_NODES, HOME=str(home), RAY_worker_niceness="0", **environment
    )
    loopback.wait_for(lambda: "Both are up" in nodes.output(), nodes)
    return environment


@pytest.mark.slow
def test_two_nodes_that_do_not_share_the_drivers_disk(loopback, cluster):
    joined = "distributed=sync distributed.address=127.0.0.1:6379"
    unreachable, too_many, whole, resumed, raising = train_each(
        loopback,
        "distributed=sync distributed.address=127.0.0.1:1 run_dir=refused",
        f"{joined} distributed.workers=3 run_dir=refused",
        f"{joined} total_steps=1500 checkpoint.every=500 run_dir=run",
        "resume=run/checkpoints/step_0000001000",
        f"{joined} distributed.workers=1 +env.kwargs.fault=raise",
        **cluster,
    )
    assert (unreachable["exit"], too_many["exit"], raising["exit"]) == (2, 2, 1)
    assert "distributed.address=127.0.0.1:1: no Ray cluster" in unreachable["error"]
    assert "the cluster has room for 2" in too_many["error"]
    assert not (loopback.folder / "refused").exists()
    assert re.search("Worker 0: .*ValueError: the pole snapped", raising["error"])

    assert resumed["weights_sha256"] == whole["weights_sha256"]
    assert "Resumed at step 1,000" in (loopback.folder / "run/run.log").read_text()
    assert {row["worker"] for row in rows(loopback.folder / "run") if "episode_return" in row} == {0, 1}
    assert len(list(loopback.folder.glob("run/checkpoints/replay/*"))) == 2 * 3  # each save adds one for each worker


@pytest.mark.slow
def test_a_sweep_on_ray_equals_one_on_this_machine_and_reports_a_failed_job(loopback):
    sweep = ["dqn-run", "-m", *SMALL, "total_steps=300", "+env.kwargs.fault=none,raise,die"]
    loopback.run(*sweep, "hydra.sweep.dir=here", status=1)
    output = loopback.run(*sweep, "hydra.sweep.dir=ray", "hydra/launcher=ray", status=1)
    loopback.wait_for(lambda: not loopback.processes())
    assert "snapped" in output
    here, ray = (
        [json.loads(path.read_text()) for path in sorted((loopback.folder / name).glob("*/summary.json"))]
        for name in ("here", "ray")
    )
    assert [job["status"] for job in ray[:2]] == ["finished", "failed"]
    assert ray[0]["weights_sha256"] == here[0]["weights_sha256"]


def test_a_released_run_resumes_with_its_replays_and_logs_whole(loopback):
    run = loopback.folder / "run"
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/runs/distributed", run)
    before = rows(run)
    assert "Warning" not in loopback.run("dqn-run", "resume=run", "total_steps=100")
    assert rows(run)[: len(before)] == before
    for worker in (0, 1):
        fills = [row["replay_fill"] for row in rows(run) if row.get("worker") == worker and "replay_fill" in row]
        assert len(fills) == 5
        assert fills[-1] > fills[-2]
