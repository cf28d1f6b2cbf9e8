import json
import shutil

import pytest
import yaml

from dqn_runner.cli.report import main


def test_a_run_reached_in_several_ways_counts_once(write_run, report, tmp_path):
    run = write_run()
    (tmp_path / "runs" / "latest").symlink_to(run)
    (run / "loop").symlink_to(tmp_path / "runs")
    (row,), notes = report(run, tmp_path, run / "config.yaml")
    assert row["seeds"] == 1
    assert "repeating" not in notes


def test_a_seed_counts_once_and_its_finished_run_is_used(write_run, report, tmp_path):
    write_run(None, status="failed")
    shutil.copytree(write_run(3.0), tmp_path / "runs" / "copy")
    write_run(9.0, status="running", steps=5000)
    (row,), notes = report()
    assert (row["scores"], row["failed"], row["unfinished"], row["ci_low"]) == ({"0": 3.0}, 0, 0, None)
    assert "Left out 3 runs" in notes


def test_runs_without_a_score_are_accounted_for(write_run, report, tmp_path):
    write_run(2.0, 0)
    write_run(4.0, 1)
    write_run(None, 2, status="failed", error="The env returned NaN.\nMore")
    write_run(float("nan"), 3)
    live = write_run(None, 4, status="running", log=[{"step": 5, "eval_return_mean": 1.5}])
    with (live / "metrics.jsonl").open("a") as log:
        log.write('{"step": 9, "eval_return_mean": 7')
    jobs = [{"folder": str(number), "overrides": []} for number in range(7)]
    (tmp_path / "runs" / "sweep.json").write_text(json.dumps({"jobs": jobs}))
    (row,), notes = report()
    assert [row[key] for key in ("seeds", "failed", "unfinished", "iqm", "latest")] == [2, 1, 1, 3.0, 1.5]
    for note in ("Not started: 2 sweep jobs", "(The env returned NaN)", "1 unfinished run", "in 1 finished run"):
        assert note in notes


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("summary.json", b'{"status": "fini'),
        ("summary.json", b"[]"),
        ("summary.json", b"{}"),
        ("config.yaml", b"\xff\x00"),
        ("config.yaml", b"seed: 0"),
        ("config.yaml", b"seed: !!python/object/apply:int ['1']\nenv: {id: A}"),
        ("config.yaml", b"seed: 1\nenv: &loop {id: A, self: *loop}"),
        ("config.yaml", None),
    ],
)
def test_a_damaged_run_is_skipped_by_name(write_run, report, name, content):
    write_run()
    path = write_run(seed=1) / name
    path.write_bytes(content) if content else path.unlink()
    (row,), notes = report()
    assert row["seeds"] == 1
    assert str(path) in notes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere does not exist"),
        (["empty"], "No runs to report in empty"),
        (["runs/1"], "has format 99"),
        (["runs/0", "--metric", "episode_retrun"], "Did you mean episode_return?"),
        (["runs/0", "--metric", "status"], "no run has a number"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(write_run, tmp_path, monkeypatch, capsys, arguments, message):
    write_run(log=[{"step": 1, "episode_return": 1}])
    write_run(format_version=99)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_a_job_that_failed_before_it_had_a_folder_counts_as_failed(write_run, report, tmp_path):
    config = yaml.safe_load((write_run() / "config.yaml").read_text()) | {"seed": 1}
    job = {"folder": "1", "overrides": ["seed=1"], "config": config, "error": "Out of memory"}
    (tmp_path / "runs" / "sweep.json").write_text(json.dumps({"jobs": [job]}))
    (row,), notes = report()
    assert (row["seeds"], row["failed"]) == (1, 1)
    assert "Out of memory" in notes
    assert "Not started" not in notes
