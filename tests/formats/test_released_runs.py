"""A run of every kind, and programs, from each released version. `make_runs.py` in a version's folder made its runs."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from run_tools import resume, rows, scalars, summary

from dqn_runner import load_policy, train
from dqn_runner.envs.make import make_env

HERE = Path(__file__).parent
RUNS = sorted(str(path.relative_to(HERE)) for path in HERE.glob("v*/runs/*"))
ALONE = [name for name in RUNS if not name.endswith("distributed")]  # tests/distributed resumes those


@pytest.fixture
def run(name, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend((HERE / name).parents[1] / "programs")
    return Path(shutil.copytree(HERE / name, tmp_path / "run"))


def expected(run, key):
    return json.loads((run / "expected.json").read_text())[key]


def assert_same_values(run, then):
    policy = load_policy(run)
    env = make_env(policy.config.env)
    obs, _ = env.reset(seed=0)
    for step, values in enumerate(then):
        np.testing.assert_allclose(policy.q_values(obs), values, rtol=1e-4, atol=1e-5)
        obs, *_ = env.step(step % 2)


@pytest.mark.parametrize("name", RUNS)
def test_it_gives_the_same_values_and_starts_a_new_run(run, tmp_path):
    assert_same_values(run, expected(run, "q_values"))
    typed = [text for text in expected(run, "overrides") if not text.startswith("distributed")]
    still = ["optimizer.lr=0", "total_steps=32", "eval.episodes=0"]
    assert train([*typed, *still, f"init_from={run}", f"run_dir={tmp_path / 'new'}"], quiet=True)["updates"] > 0
    new, old = (load_policy(folder).network.state_dict() for folder in (tmp_path / "new", run))
    assert new.keys() == old.keys()
    assert all(new[name].equal(old[name]) for name in old if ".inputs." not in name)  # its statistics have moved on


@pytest.mark.parametrize("name", ALONE)
def test_it_resumes_with_its_replay_and_logs_whole(run):
    before, drawn, then = rows(run), scalars(run), summary(run)
    now = resume(run, "total_steps=100")
    assert now["updates"] > then["updates"]
    assert now["weights_sha256"] != then["weights_sha256"]
    assert rows(run)[: len(before)] == before
    assert {value for value in drawn if not value[1].startswith("final/")} <= set(scalars(run))
    assert "Warning" not in (run / "run.log").read_text().partition("Finished at step 80")[2]
    if fills := [row["replay_fill"] for row in rows(run) if "replay_fill" in row]:
        assert fills[-1] * 400 == pytest.approx(fills[-2] * 400 + 20 + now["episodes"] - then["episodes"])


@pytest.mark.parametrize("name", ["v1-c1ea074/runs/callbacks"])
def test_a_callback_gets_its_state_back(run):
    resume(run, "total_steps=160")
    counts = [row["lines"] for row in rows(run) if "lines" in row]
    assert counts == list(range(2, 2 * len(counts) + 1, 2))
    assert max(row["step"] for row in rows(run) if "lines" in row) > 80


@pytest.mark.parametrize("program", sorted(HERE.glob("v*/programs/python_*.py")), ids=lambda path: path.name)
def test_a_program_still_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path(str(program))["first"]["status"] == "finished"
