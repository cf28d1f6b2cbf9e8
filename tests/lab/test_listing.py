import json
import os
from pathlib import Path

from run_tools import resume, run, stopped, summary
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

from dqn_runner.cli import run as dqn_run
from dqn_runner.cli import runs
from dqn_runner.storage.finding import latest


def age(folder, seconds):
    for path in Path(folder).rglob("*"):
        os.utime(path, (seconds, seconds))


def test_listing_and_resuming_the_latest(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert (runs.main(["--json"]), dqn_run.main(["resume=latest"]), runs.main(["absent"])) == (0, 2, 2)
    assert capsys.readouterr().out == "[]\n"
    done = run("outputs/z/0", "name=[red]\x1b")
    with stopped(50):
        run("outputs/a")
    Path("outputs/a/summary.json").write_text(json.dumps(summary(Path("outputs/a")) | {"status": "running"}))
    age("outputs/z", 1e9)
    assert runs.main(["--json"]) == 0
    listed = [
        [each[key] for key in ("run_dir", "status", "steps", "eval_return_mean")]
        for each in json.loads(capsys.readouterr().out)
    ]
    assert listed == [["outputs/a", "killed", 50, None], ["outputs/z/0", "finished", 120, done["eval_return_mean"]]]
    assert runs.main([]) == 0
    assert "[red]\\x1b" in capsys.readouterr().out

    assert dqn_run.main(["resume=latest"]) == 0
    assert summary(Path("outputs/a"))["weights_sha256"] == done["weights_sha256"]
    Path("outputs/z/sweep.json").write_text("{}")
    age("outputs/a", 2e9 - 1)
    age("outputs/z/0", 2e9)
    assert latest(Path("outputs")) == Path("outputs/z")


def test_tensorboard_has_the_speed_and_a_resumes_changes(tmp_path):
    run(tmp_path, "optimizer.lr=0.5")
    resume(tmp_path / "checkpoints/step_0000000080", "optimizer.lr=0.25", "total_steps=140")
    events = EventAccumulator(str(tmp_path / "tensorboard"), size_guidance={"tensors": 0}).Reload()
    found = parse_session_start_info_plugin_data(events.SummaryMetadata(SESSION_START_INFO_TAG).plugin_data.content)
    assert [found.hparams[key].number_value for key in ("optimizer.lr", "total_steps")] == [0.25, 140]
    times = [json.loads(line) for line in (tmp_path / "timing.jsonl").read_text().splitlines()]
    speeds = events.Tensors("steps_per_second")
    assert [event.step for event in speeds] == [line["step"] for line in times] == list(range(20, 141, 20))
    last = 20 / (times[-1]["train_seconds"] - times[-2]["train_seconds"])
    assert abs(speeds[-1].tensor_proto.float_val[0] / last - 1) < 1e-4
