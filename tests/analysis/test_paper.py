import csv
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from dqn_runner.analysis.statistics import profile
from dqn_runner.cli.report import main

AWKWARD = r"[a] 50% $x_1^2$ & #{~} \input{/no} <ε> a--b é"


def names(tmp_path):
    return re.findall(r"^\{(.*?)\} & \d", (tmp_path / "out/table.tex").read_text(), re.M)


def test_labels_name_and_order_the_settings(write_lr, write_run, report, tmp_path):
    write_lr(0.001, [1, 2])
    write_lr(0.1, [7, 9])
    write_run(5)
    rows, _ = report("--label", "optimizer.lr=1e-3=Slow (α=1)", "--label", "baseline=Plain", "--out", tmp_path / "out")
    assert [row["label"] for row in rows] == [None, "Plain", "Slow (α=1)"]
    assert names(tmp_path) == [r"Slow ($\alpha$=1)", "Plain", "optimizer.lr=0.1"]
    assert r"& 8.000 $\pm$ 1.414 & \textbf{8.000} &" in (tmp_path / "out/table.tex").read_text()
    assert report("--label", "optimizer.lr=0.01=Default")[0][1]["label"] == "Default"


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["optimizer.lr=3=A"], "fits no setting"),
        (["optimizer.lr=0.1"], "fits no setting"),
        (["agent=dqn=A"], "more than one"),
        (["optimizer.lr=0.1=A", "optimizer.lr=0.2=A"], "repeats"),
    ],
)
def test_a_label_must_mean_one_setting(write_lr, tmp_path, capsys, labels, message):
    write_lr(0.1, [1])
    write_lr(0.2, [1])
    assert main([str(tmp_path), *(f"--label={label}" for label in labels)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("typed", ["agent=mine", "+experiment=a", "agent._target_=my.Agent"])
def test_labels_hold_only_what_was_typed(write_run, report, typed):
    write_run(1, values={"agent._target_": None})
    write_run(2, typed=[typed], values={"agent._target_": "my.Agent"})
    assert [row["overrides"] for row in report()[0]] == [[typed.lstrip("+")], []]


def test_the_curves_by_step_and_by_time(write_run, report, tmp_path):
    def log(*values):
        return [{"step": 500 * (i + 1), "eval_return_mean": value} for i, value in enumerate(values)]

    write_run(seed=0, log=log(1, 5), train_seconds=10)  # as version 1 left it, with no timing.jsonl
    timed = write_run(seed=1, log=log(3, 11), train_seconds=30)
    (timed / "timing.jsonl").write_text(json.dumps({"step": 500, "train_seconds": 1}))
    report("--out", tmp_path / "out", "--label", "baseline==A1")
    _, *points = csv.reader((tmp_path / "out/curves.csv").read_text().splitlines())
    assert points[0][:3] == ["CartPole-v1", "'=A1", "eval_return_mean"]
    assert np.array([row[3:] for row in points], float) == pytest.approx(
        np.array([[500, 3, 2, 1, 2, 2], [1000, 20, 8, 3, 2, 8]])
    )
    for name in ("curves", "curves_time", "scores"):
        assert b"/MediaBox [ 0 0 234 " in (tmp_path / f"out/{name}.pdf").read_bytes()  # 3.25 inches
    assert not (tmp_path / "out/profiles.pdf").exists()


def test_a_profile_weighs_envs_equally():
    assert profile([np.array([0.0, 1.0]), np.array([0.5])], np.array([-1, 0, 0.5, 1])).tolist() == [1, 0.75, 0.25, 0]


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_a_users_text_stays_text_in_latex(write_lr, report, tmp_path):
    for env in ("a_b%-v0", "c&d-v0"):
        write_lr(0.1, [-1, 2], env=env)
        write_lr(0.2, [3, 4], env=env)
    report("--out", tmp_path / "out", "--label", f"optimizer.lr=0.2={AWKWARD}", "--label", "optimizer.lr=0.1=[*]")
    assert (tmp_path / "out/profiles.pdf").exists()
    (tmp_path / "p.tex").write_text(r"\documentclass{article}\begin{document}\tiny\input{out/table}\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "p.tex"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.run(["pdftotext", "p.pdf", "-"], cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert all(part in text for part in ("[a] 50% $x", r"\input{/no}", "a--b", "[*]", "c&d-v0"))
