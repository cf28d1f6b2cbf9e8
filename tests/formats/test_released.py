"""What each released version stored still opens whole. A folder here is never edited: a new format gets a new one.

`v1` was made, from inside it, by:

    dqn-run -m env=bitflip env.kwargs.bits=4 'network.hidden=[8]' num_envs=2 total_steps=100 seed=0,1 \\
        'buffer=[prioritized,nstep,her,recurrent,compressed]' network.core_size=4 buffer.capacity=200 \\
        agent.batch_size=4 agent.learning_starts=20 eval.every=50 eval.episodes=2 log_every=50 hydra.sweep.dir=sweep
    dqn-eval sweep/0 --episodes 3 --record traces

and the name of its folder was then cut from the summaries and logs. `v1/search` is the search in its `sweep.json`,
stopped by SIGTERM after two of its four trials. test_released_runs.py has the single runs, and `v1-c1ea074` what the
second release added to version 1.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from run_tools import resume, rows, summary

from dqn_runner import load_policy, train
from dqn_runner.cli import evaluate, report
from dqn_runner.evaluation.policy import read_policy
from dqn_runner.networks.weights import sha256
from dqn_runner.storage.manifest import Manifest


@pytest.fixture(params=sorted(path.parent.name for path in Path(__file__).parent.glob("v*/sweep")))
def stored(request, tmp_path):
    folder, ignore = Path(__file__).with_name(request.param), shutil.ignore_patterns("runs")
    return Path(shutil.copytree(folder, tmp_path / "stored", ignore=ignore))


def test_its_policy_has_the_same_weights_and_plays_the_same(stored):
    run = stored / "sweep/0"
    assert sha256(load_policy(run).network) == summary(run)["weights_sha256"]
    assert evaluate.main([str(run), "--episodes", "3", "--record", str(stored / "again")]) == 0
    then, now = (
        [np.load(file)["actions"].tolist() for file in sorted((stored / name).iterdir())]
        for name in ("traces", "again")
    )
    assert now == then


def test_it_resumes_with_its_replay_envs_and_logs(stored):
    run = stored / "sweep/0"
    before, updates = rows(run), summary(run)["updates"]
    assert resume(run, "total_steps=200")["updates"] == updates + 25
    assert rows(run)[: len(before)] == before
    log = (run / "run.log").read_text()
    assert "Resumed at step 100" in log
    assert "Warning" not in log


def test_its_sweep_is_read_and_reported(stored, capsys):
    assert [job.folder for job in Manifest.read(stored / "sweep").jobs] == ["0", "1"]
    assert report.main([str(stored / "sweep"), "--json"]) == 0
    assert [setting["seeds"] for setting in json.loads(capsys.readouterr().out)] == [2]


def test_its_traces_fill_a_replay(stored):
    settings = ["env=bitflip", "env.kwargs.bits=4", "total_steps=4", "agent.learning_starts=0", "eval.episodes=0"]
    train([*settings, f"buffer.preload={stored / 'traces'}", f"run_dir={stored / 'new'}"], quiet=True)
    assert "3 episode" in (stored / "new/run.log").read_text()


def test_its_unfinished_search_resumes_and_is_reported(stored, capsys):
    search = stored / "search"
    before = [summary(search / job) for job in "01"]
    command = [Path(sys.executable).with_name("dqn-run"), f"resume={search}"]
    subprocess.run(command, check=True, capture_output=True)
    assert [summary(search / job) for job in "01"] == before
    assert [summary(search / job)["status"] for job in "23"] == ["finished"] * 2
    assert report.main([str(search), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) == 4


def test_a_pruned_search_is_reported_and_extended_and_its_pruned_run_goes_on(tmp_path, capsys):
    search = Path(shutil.copytree(Path(__file__).parent / "v1-c1ea074/search", tmp_path / "search"))
    before, lines = [summary(search / job) for job in "01234"], rows(search / "4")
    assert [each["status"] for each in before] == ["finished"] * 4 + ["pruned"]
    for job in "01234":
        then, network = read_policy(search / job, False, print)[1]["weights"], load_policy(search / job).network
        assert all(weight.equal(then[name]) for name, weight in network.named_parameters())
    assert report.main([str(search), "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)) >= 4

    command = [Path(sys.executable).with_name("dqn-run"), f"resume={search}", "hydra.sweeper.n_trials=6"]
    subprocess.run(command, check=True, capture_output=True)
    assert [summary(search / job) for job in "01234"] == before
    assert summary(search / "5")["status"] in ("finished", "pruned")

    assert resume(search / "4")["steps"] == 200
    assert rows(search / "4")[: len(lines)] == lines
    assert "Warning" not in (search / "4/run.log").read_text().partition("Resumed at step 50")[2]
