"""Runs on data: their agents, and all that other runs can do."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from run_tools import advance, assert_resumes_exactly, assert_same_run, compose, resume, run, summary

from benchmarks.logged import drawn
from dqn_runner import load_policy, train
from dqn_runner.cli.evaluate import main as dqn_eval
from dqn_runner.cli.report import main as dqn_report
from dqn_runner.cli.run import main as dqn_run
from dqn_runner.errors import InputError, Interrupted
from dqn_runner.extend import BC, BCQ, CQL, Callback, DQfD, Transitions
from dqn_runner.learning.methods import make_agent
from dqn_runner.offline.reading import read_logs
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.windows import DEMO
from dqn_runner.run import configure


def agent(kind, *typed):
    data = ["buffer.preload=demos"] if kind is DQfD else ["data.path=log.csv"]
    return make_agent(configure.compose([f"agent={kind.__name__.lower()}", "agent.loss=huber", *data, *typed]).agent)


def step(target, outputs=((1.0,), (2.0,), (3.0,)), **more):
    outputs = torch.tensor([outputs])
    return Transitions(outputs, torch.tensor([1]), torch.tensor([target]), torch.zeros(1), outputs, outputs, **more)


def test_the_worked_losses():
    assert agent(CQL, "agent.alpha=1", "agent.scale=1").loss(step(2.5))[0].item() == pytest.approx(1.532606)
    logits = torch.tensor([0.6, 0.3, 0.1]).log()
    assert agent(BC, "agent.beta=0.5").loss(step(0.0, logits[:, None].tolist()))[0].item() == pytest.approx(2.372705)
    online, target = (torch.stack([torch.tensor(q), logits], 1)[None] for q in ([1.0, 2, 3], [5.0, 4, 9]))
    batch = Transitions(online, torch.tensor([0]), torch.ones(1), torch.tensor([0.9]), target, online)
    assert agent(BCQ, "agent.threshold=0.3").target(batch).item() == pytest.approx(4.6)
    dqfd = agent(DQfD, "agent.scale=1")
    for is_demo, loss in ((True, 2.425), (False, 0.625)):  # the mean of a batch of each horizon
        losses = [dqfd.loss(step(y, extras={"is_demo": torch.tensor([is_demo])}))[0].item() for y in (2.5, 3.0)]
        assert np.mean(losses) == pytest.approx(loss)


@pytest.mark.parametrize("name", ["cql", "bcq"])
def test_the_rewards_unit_changes_only_the_values_unit(tmp_path, learn, name):
    found = []
    for unit in (1 / 1024, 1024):
        task = drawn(4, episodes=150)
        task.pay, task.noise = task.pay * unit, task.noise * unit
        task.write(tmp_path / "log.csv", np.random.default_rng(0))
        learn(tmp_path / "log.csv", f"agent={name}", name=str(unit))
        found.append(load_policy(tmp_path / str(unit)).q_values(task.rows[0]) / unit)
    np.testing.assert_allclose(*found, rtol=1e-3)


class Stopper(Callback):
    def on_metrics(self, run, metrics):
        if metrics["step"] == 40:
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    "options",
    [
        "",
        "agent=bcq buffer=[prioritized,nstep] env.frame_stack=2",
        "agent=bc buffer=recurrent",
        "agent=bootstrapped agent.members=2",
        "agent=c51 checkpoint.replay=false",
    ],
)
def test_a_run_resumes_exactly(tmp_path, table, learn, options):
    shutil.copy(table, path := tmp_path / "log.csv")
    learn(path, options, "whole", callbacks=[Callback()])
    with pytest.raises(Interrupted):
        learn(path, options, "cut", callbacks=[Stopper()])
    assert summary(tmp_path / "cut")["steps"] == 40
    path.write_text(table.read_text().replace("a1", "a2"))
    if "replay=false" in options:
        with pytest.raises(InputError, match="has changed"):
            resume(tmp_path / "cut")
        shutil.copy(table, path)
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert summary(tmp_path / "cut")["updates"] == 60


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("agent=pqn", "its own fresh steps"),
        ("agent.train_every=4", "a run that plays"),
        ("exploration.end=0.1", "a run that plays"),
        ("eval.episodes=3", "no simulator"),
        ("buffer=her", "hindsight"),
        ("data.observations=[reward]", "cannot see 'reward'"),
        ("data.time=day", "no column 'day'"),
        ("env=cartpole", "the env observes"),
    ],
)
def test_what_cannot_apply_is_refused(tmp_path, table, learn, options, reason):
    with pytest.raises(InputError, match=reason):
        learn(table, options)
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    run(folder / "run")
    assert not dqn_eval([str(folder / "run"), "--episodes", "12", "--epsilon", "1", "--record", str(folder / "traces")])
    return folder / "traces"


def test_traces_with_and_without_their_env(tmp_path, traces, learn):
    alone, scored = learn(traces), learn(traces, "env=cartpole agent=cql network.text=ngrams", "scored")
    assert (alone["episodes"], alone["eval_return_mean"], scored["episodes"]) == (0, None, 0)
    assert scored["eval_return_mean"] > 0
    assert scored["weights_sha256"] == alone["weights_sha256"]
    assert load_policy(tmp_path / "run").act(np.zeros(4, np.float32)) in (0, 1)
    assert dqn_eval([str(tmp_path / "run")]) == 2


def test_a_table_of_an_envs_observations(tmp_path, learn):
    rows = "".join(f"{state},{action},{int(action == 2)}\n" for state in range(16) for action in range(4))
    (tmp_path / "log.csv").write_text("state,action,reward\n" + rows * 5)
    learn(tmp_path / "log.csv", "env=gym env.id=FrozenLake-v1 total_steps=300")
    assert load_policy(tmp_path / "run").act(3) == 2


@pytest.mark.parametrize("options", ["buffer.n_step=3", "buffer=recurrent buffer.sequence.length=4"])
def test_filling_at_once_is_preloading(traces, build, options):
    played = build(f"buffer.preload={traces} buffer.capacity=1000 buffer.cut=false", options).learner.memory
    logs = read_logs(configure.compose(["env=logs", f"data.path={traces}"]), played.store.spec, lambda _: None)
    filled = Replay(played.config, logs.spec, 1, 0.99, np.random.default_rng(), 256)
    filled.fill(logs.frames, logs.actions, logs.rewards, logs.flags, logs.ages)
    assert sorted(filled.sampler.state_dict()["members"]) == sorted(played.sampler.state_dict()["members"])
    for name in ("action", "reward", "flags", "age"):
        np.testing.assert_array_equal(getattr(filled.store, name), getattr(played.store, name))


def test_demonstrations_outlast_the_replay(tmp_path, traces, build):
    options = f"agent=dqfd buffer.preload={traces} agent.pretrain=7 buffer=prioritized buffer.capacity=200"
    loop = build(options, "total_steps=600")
    replay = loop.learner.memory
    demos = np.flatnonzero(replay.store.flags & DEMO)
    advance(loop, 1)
    assert loop.updates == 7
    advance(loop, 600)
    assert len(demos) > 100
    np.testing.assert_array_equal(np.flatnonzero(replay.store.flags & DEMO), demos)
    assert replay.sampler.priorities[demos].all()
    assert_resumes_exactly(tmp_path, options, 50)
    with pytest.raises(InputError, match="no room"):
        run(tmp_path / "small", options, "buffer.capacity=50")
    with pytest.raises(InputError, match=r"buffer\.preload"):
        compose("agent=dqfd")


@pytest.mark.slow
def test_the_docs_go_from_a_csv_file_to_an_exported_policy(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "logs.md").read_text()
    blocks = re.findall(r"```(\w*)\n(.*?)```", page, re.S)
    script, use = (text for kind, text in blocks if kind == "python")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    for line in (line for kind, text in blocks if kind == "sh" for line in text.replace("\\\n", "").splitlines()):
        name, *arguments = shlex.split(line, comments=True)
        quick = ["total_steps=1500", "network.hidden=[16]"] * (name == "dqn-run")
        subprocess.run([Path(sys.executable).with_name(name), *arguments, *quick], cwd=tmp_path, check=True)
    assert subprocess.check_output([sys.executable, "-c", use], cwd=tmp_path, text=True).strip() == "discount"
    found = summary(tmp_path / "outputs" / "offers")
    assert found["estimate_low"] > found["logged_return"]
    assert (tmp_path / "report" / "estimates.png").exists()
    assert ",estimate," in (tmp_path / "report" / "report.csv").read_text()
    session = onnxruntime.InferenceSession(tmp_path / "offers.onnx")
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    inputs = {
        "numbers": np.array([[0.9]]),
        "categories": np.array([[columns["categories"]["plan"].index("pro")]], "i4"),
    }
    assert columns["actions"][session.run(None, inputs)[0].argmax()] == "discount"


def test_a_python_config_may_name_the_data(tmp_path, table):
    typed = {"env": "logs", "data": {"path": str(table), "holdout": 0}, "total_steps": 5, "run_dir": str(tmp_path)}
    assert "No step is held out" in train(typed, quiet=True)["estimate_note"]


@pytest.mark.slow
def test_a_search_ranks_by_the_estimate(tmp_path, capsys):
    rng = np.random.default_rng(0)
    rows = "".join(f"1,{action},{action}\n" for action in (rng.random(1000) < 0.3).astype(int))
    (tmp_path / "log.csv").write_text("x,action,reward\n" + rows)
    search = "-m hydra/sweeper=optuna hydra.sweeper.n_trials=4 env=logs agent.alpha=0,1000 total_steps=300"
    assert dqn_run([*search.split(), f"data.path={tmp_path / 'log.csv'}", f"hydra.sweep.dir={tmp_path / 's'}"]) == 0
    capsys.readouterr()
    assert not dqn_report([str(tmp_path / "s"), "--json"])
    found = json.loads(capsys.readouterr().out)
    assert [row["iqm"] for row in found] == pytest.approx([1, 0], abs=0.01)
    assert yaml.safe_load((tmp_path / "s/best.yaml").read_text())["agent"]["alpha"] == 0
