"""Whole runs with real workers, in this process and without Ray."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from dqn_runner import load_policy, train
from dqn_runner.distributed import launch
from dqn_runner.distributed.server import Server
from dqn_runner.distributed.worker import Worker
from dqn_runner.distributed.workspace import Workspace
from dqn_runner.errors import InputError
from dqn_runner.replay import memory
from dqn_runner.system.seeding import global_state, set_global_state

SMALL = ["device=cpu", "network.hidden=[16]", "eval.episodes=1", "eval.max_steps=20", "eval.every=170", "log_every=100"]
REPLAY = ["agent.learning_starts=50", "agent.train_every=10", "agent.updates=1", "agent.batch_size=8"]


class LocalWorkers:
    """The workers take turns, each with process-wide random streams of its own."""

    def __init__(self, config, network):
        self.config, self.network, self.reports, self.streams = config, network, [], {}
        self.workers = [Worker(index) for index in range(config.distributed.workers)]

    def call(self, index, method, *arguments):
        set_global_state(self.streams.get(index, global_state()))
        result = getattr(self.workers[index], method)(*arguments)
        self.streams[index] = global_state()
        return result

    def start(self, saved, replay_folder):
        first = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        for index in range(len(self.workers)):
            self.call(index, "build", self.config, first, None, len(self.workers))
            self.call(index, "start", saved and saved[index], replay_folder)
        return []

    def send(self, worker, snapshot, most_steps):
        self.reports.append((worker, self.call(worker, "run_round", snapshot, most_steps)))

    def receive(self):
        return self.reports.pop(0)

    def save(self, replay_folder):
        saved = [self.call(index, "save", replay_folder) for index in range(len(self.workers))]
        return [state for state, _ in saved], {name: sha for _, files in saved for name, sha in files.items()}


@pytest.fixture(autouse=True)
def teams(monkeypatch, tmp_path):
    made = []

    def build_server(config, pool, network, learned, threads, display, cleanup):
        made.append(workers := LocalWorkers(config, network))
        for worker in workers.workers:
            cleanup.callback(worker.close)
        return Server(config, pool.spec, network, workers)

    monkeypatch.setattr(launch, "build_server", build_server)
    monkeypatch.setattr(launch, "import_ray", lambda address: None)
    monkeypatch.chdir(tmp_path)
    return made


def run(*overrides):
    return train([*SMALL, *overrides], quiet=True)


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    "options",
    [
        [*REPLAY, "buffer=[prioritized,nstep]", "num_envs=3", "exploration=noisy"],
        [*REPLAY, "env=bitflip", "buffer=[her,recurrent,compressed]", "network.core_size=8"],
        ["agent=a2c"],
        ["agent=pqn", "num_envs=2", "buffer.n_step=8"],
    ],
    ids=["prioritized", "her", "a2c", "pqn"],
)
def test_one_sync_worker_equals_the_plain_run(options):
    plain = run(*options, "total_steps=333")
    alone = run(*options, "total_steps=333", "distributed=sync", "distributed.workers=1")
    assert plain["updates"] > 0
    for key in ("weights_sha256", "steps", "updates", "episodes", "eval_return_mean", "best_eval_return_mean"):
        assert alone[key] == plain[key]


def test_with_sgd_and_one_update_a_round_is_a_step_on_the_mean_gradient(teams):
    sgd = ["optimizer=sgd", "optimizer.lr=0.1", "optimizer.schedule.name=constant", "agent.max_grad_norm=0"]
    run(*REPLAY, *sgd, "distributed=sync", "distributed.round_steps=10", "total_steps=200", "run_dir=run")
    before = [parameter.detach().clone() for parameter in teams[0].network.parameters()]
    train(["resume=run", "total_steps=220"], quiet=True)

    learners = [worker.trainer.learner for worker in teams[1].workers]
    first, second = (learner.weights.views(learner.gradient.flat) for learner in learners)
    for old, new, one, other in zip(before, teams[1].network.parameters(), first, second, strict=True):
        assert not torch.allclose(one, other, atol=1e-4)
        torch.testing.assert_close(new.detach(), old - 0.1 * (one + other) / 2, rtol=0, atol=1e-6)


def test_sync_resumes_exactly_from_a_budget_that_ends_inside_a_round(tmp_path):
    options = [*REPLAY, "distributed=sync", "distributed.workers=3", "distributed.weighting=reward"]
    options += ["distributed.round_steps=40", "buffer=prioritized"]
    whole = run(*options, "total_steps=700", "run_dir=whole")
    assert run(*options, "total_steps=250", "run_dir=parts")["steps"] == 360
    assert train(["resume=parts", "total_steps=700"], quiet=True)["weights_sha256"] == whole["weights_sha256"]
    assert rows(tmp_path / "parts") == rows(tmp_path / "whole")


def test_a3c_leaves_an_ordinary_run_with_metrics_for_each_worker(tmp_path):
    rollout = ["num_envs=2", "buffer.n_step=5"]
    summary = run("agent=a2c", *rollout, "distributed=async", "total_steps=400", "run_dir=run")
    logged = rows(tmp_path / "run")
    assert (summary["steps"], summary["updates"]) == (400, 40)
    assert [row["step"] for row in logged] == sorted(row["step"] for row in logged)
    assert {row["worker"] for row in logged if "episode_return" in row} == {0, 1}
    assert {row.get("worker") for row in logged if "loss" in row} == {None, 0, 1}
    assert {row["staleness_max"] for row in logged if "staleness" in row} == {1}
    assert load_policy("run").q_values(np.zeros(4, np.float32)).shape == (2,)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("distributed=sync distributed.backup_workers=2", "leaves no worker to merge"),
        ("distributed=sync device=cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("distributed=async distributed.workers=1000000", "would not fit in this machine's free memory"),
        ("distributed=async distributed.backup_workers=1", "distributed=sync"),
        ("distributed=sync buffer.capacity=2e6", r"Each of the 2 worker\(s\) on the machine has a replay"),
    ],
)
def test_bad_settings_are_refused_before_there_is_a_folder(overrides, message, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 100e6)  # enough for one such replay
    with pytest.raises(InputError, match=message):
        train(overrides.split())
    assert not list(tmp_path.iterdir())


def test_a_missing_ray_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.undo()
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install '\.\[ray\]'"):
        train(["distributed=sync", f"run_dir={tmp_path / 'run'}"])


def test_a_workspace_carries_the_users_modules_and_nothing_else(tmp_path, monkeypatch):
    carried = ["maze_helper.py", "maze_pack/__init__.py", "maze_pack/levels/one.txt"]
    for name in [*carried, "json.py", "notes.txt", "unused_pack/__init__.py", "outputs/run/config.yaml"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    __import__("maze_pack")
    assert sorted(map(str, Workspace.here(same_machine=False).files)) == carried


def test_callbacks_run_on_the_server_and_resume_exactly():
    options = [*REPLAY, "distributed=sync", "distributed.round_steps=20", "agent=munchausen", "log_every=40"]
    options.append("callbacks=[{_target_:own_methods.Tally}]")
    whole = run(*options, "total_steps=240", "run_dir=whole")
    run(*options, "total_steps=120", "run_dir=cut")
    train(["resume=cut", "total_steps=240"], quiet=True)
    assert rows(Path("cut")) == rows(Path("whole"))
    assert 2 * sum("tally" in row for row in rows(Path("cut"))) == len(rows(Path("cut")))
    assert int(Path("cut/tally.txt").read_text()) == whole["episodes"] > 0


def test_the_server_evaluates_with_a_workers_statistics():
    options = [*REPLAY, "distributed=sync", "distributed.round_steps=20", "total_steps=240", "network.normalize=true"]
    run(*options, "env.wrappers=[{_target_:gymnasium.wrappers.NormalizeObservation}]", "run_dir=run")
    policy = load_policy("run")
    assert 120 < policy.make_env().obs_rms.count < 140
    assert 100 < policy.network.state_dict()["encoder.inputs.0.count"] <= 120
