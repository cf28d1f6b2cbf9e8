import json
import runpy
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pytest
from run_tools import compose, resume, rows, run, series, settings, summary

from dqn_runner.errors import InputError
from dqn_runner.storage.folder import RunFolder
from dqn_runner.trackers.client import Sent, Subject
from dqn_runner.trackers.follower import Follower

SCENES = """
import os, sys
from run_tools import resume, run, stopped

with stopped(70):
    run("tracked", "tracker=[wandb,mlflow] tracker.project=maze tracker.uri=sqlite:///runs.db eval.video=true")
resume("tracked", "eval.episodes=2")
os.environ |= {"MLFLOW_TRACKING_URI": "http://me:hunter2@127.0.0.1:9", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
run("unreachable", "tracker=mlflow env.id=awkward_envs:AwkwardStill-v0 env.kwargs.token=open-sesame")
del os.environ["MLFLOW_TRACKING_URI"]
resume("unreachable", "tracker.uri=sqlite:///late.db")
"""


def wandb_records(path):
    """An offline run's file: a 7-byte header, then LevelDB's log format in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, whole = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        whole, at = whole + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield Record.FromString(whole)
            whole = b""


READ_WANDB = """
import json, pathlib, runpy, sys
read = runpy.run_path(sys.argv[1])["wandb_records"]
records = [record for path in sorted(pathlib.Path("wandb").glob("offline*/*.wandb")) for record in read(path)]
runs = [(record.run.run_id, record.run.project) for record in records if record.HasField("run")]
rows = (record.history.item for record in records)
history = [{item.key or item.nested_key[0]: json.loads(item.value_json) for item in row} for row in rows]
json.dump([runs, history], open("wandb.json", "w"))
"""


def test_the_real_clients(loopback, tmp_path):
    tests = str(Path(__file__).parents[1])
    output = loopback.run(sys.executable, "-c", SCENES, PYTHONPATH=tests, WANDB_API_KEY="hunter2" * 6)
    plain, folder = run(tmp_path / "plain"), tmp_path / "tracked"
    assert summary(folder)["weights_sha256"] == plain["weights_sha256"]
    with closing(sqlite3.connect(tmp_path / "late.db")) as store:
        assert store.execute("select count(*) from metrics where key = 'episode_return'").fetchone() == (120,)
    assert not [
        path for path in (tmp_path / "late.db", *tmp_path.glob("mlruns/**/*.*")) if b"sesame" in path.read_bytes()
    ]
    assert [line[:35] for line in output.splitlines() if "Warning:" in line] == ["Warning: tracker=mlflow has stopped"]
    kept = [path for name in ("tracked", "unreachable") for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert not [path for path in kept if b"hunter2" in path.read_bytes()]

    expected = sorted((row["step"], key, value) for row in rows(folder) for key, value in row.items() if key != "step")
    with closing(sqlite3.connect(tmp_path / "runs.db")) as store:
        assert store.execute("select status from runs").fetchall() == [("FINISHED",)]
        assert sorted(store.execute("select step, key, value from metrics where key not like 'final/%'")) == expected
        values = dict(store.execute("select key, value from params union select key, value from tags"))
        assert (values["eval.episodes"], values["now.eval.episodes"]) == ("1", "2")
    assert {path.name for path in tmp_path.glob("mlruns/**/videos/*")} == {
        path.name for path in folder.glob("videos/*")
    }

    loopback.run(sys.executable, "-c", READ_WANDB, __file__, PYTHONPATH=tests)
    runs, history = json.loads((tmp_path / "wandb.json").read_text())
    assert [project for _, project in set(map(tuple, runs))] == ["maze"]
    found = [
        (row["step"], key, value) for row in history for key, value in row.items() if not key.startswith(("_", "step"))
    ]
    assert sorted(each for each in found if each[1] != "video") == expected
    assert [step for step, key, _ in found if key == "video"] == [50, 100, 120]


@pytest.mark.parametrize(("change", "repeated"), [("optimizer.lr=0.001", []), ("optimizer.lr=0.1", [100, 120])])
def test_steps_that_a_resume_repeats_are_sent_again_only_if_they_differ(tmp_path, monkeypatch, change, repeated):
    sent, ended = [], threading.Event()
    client = SimpleNamespace(id="one", queues=False, log=lambda rows, _: sent.extend(rows), finish=lambda _: None)
    monkeypatch.setitem(sys.modules, "dqn_runner.trackers.own_client", SimpleNamespace(Tracker=lambda *_: client))
    ended.set()
    run(tmp_path, "optimizer.lr=0.001")
    Follower("own", RunFolder(tmp_path), 0).follow(ended)
    size = sum(len(json.dumps(row)) + 1 for row in rows(tmp_path) if row["step"] <= 80)
    first = [step for step, _ in series(tmp_path, "loss")]
    resume(tmp_path / "checkpoints/step_0000000080", "total_steps=140", change)
    Follower("own", RunFolder(tmp_path), size).follow(ended)
    assert [step for step, values in sent if "loss" in values] == [*first, *repeated, 140]


OUTAGE = """
import json, os, pathlib, sys, types
from dqn_runner.trackers import follower

class Tracker:
    id, queues, calls, arrived = "one", sys.argv[2] == "queues", 0, []
    def __init__(self, *_):
        self.queue = []
    def log(self, rows, sent):
        self.fail_at(1)
        (self.queue if self.queues else self.arrived).extend(rows)
    def finish(self, summary):
        self.fail_at(3)
        pathlib.Path(sys.argv[1], "arrived.json").write_text(json.dumps(self.arrived + self.queue))
    def fail_at(self, call):
        Tracker.calls += 1
        if Tracker.calls == call:
            raise ConnectionError("away")

sys.modules["dqn_runner.trackers.own_client"] = types.SimpleNamespace(Tracker=Tracker)
follower.SECONDS = 0.01
while follower.main("own", sys.argv[1], "0"):
    pass
"""


@pytest.mark.parametrize("kind", ["queues", "sends"])
def test_an_outage_loses_no_row(tmp_path, kind):
    run(tmp_path)
    subprocess.run(
        [sys.executable, "-c", OUTAGE, tmp_path, kind], input="", check=True, capture_output=True, timeout=60
    )
    assert [values | {"step": step} for step, values in json.loads((tmp_path / "arrived.json").read_text())] == rows(
        tmp_path
    )


@pytest.mark.parametrize(("held", "resent"), [(None, [1, 2, 3]), (2, [3])])
def test_wandb_is_sent_what_its_server_lacks(held, resent):
    """`held` is the last row that arrived, or None for a run that has been deleted."""
    logged, refusal = [], type("Error", (Exception,), {})

    def init(id, resume=None, **_):
        if resume and held is None:
            raise refusal
        return SimpleNamespace(id=id, summary={"_row": held} if resume else {}, log=logged.append, define_metric=Mock())

    client = SimpleNamespace(init=init, run=None, Settings=dict, Error=refusal)
    with patch.dict(sys.modules, {"wandb": client}):
        tracker = runpy.run_module("dqn_runner.trackers.wandb_client")["Tracker"](Subject(compose(), "a", None), "old")
    tracker.log([(step, {}) for step in (1, 2, 3)], Sent())
    assert ([row["step"] for row in logged], tracker.id == "old") == (resent, held is not None)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("tracker=mlflow tracker.uri=postgresql://me:secret@db/runs", "holds a password"),
        ("tracker=mlflow tracker.uri=https://db/runs?token=secret", "holds a password"),
        ("tracker=wandb tracker.uri=sqlite:///a.db", "only exists with tracker=mlflow"),
        ("tracker=wanbd", "Did you mean wandb"),
    ],
)
def test_refusing(typed, message):
    with pytest.raises(InputError, match=message) as refusal:
        compose(typed)
    assert "secret" not in str(refusal.value)


def test_a_resume_may_change_the_tracker(tmp_path):
    from dqn_runner.config.overrides import parse
    from dqn_runner.config.resume import amend

    added = amend(compose("tracker=wandb tracker.project=p"), parse(["tracker=mlflow"]), settings(), tmp_path)
    assert (added.tracker.options, added.tracker.project) == (["mlflow"], "p")
    assert amend(added, parse(["tracker=none"]), ["tracker=none"], tmp_path).tracker.options == []
