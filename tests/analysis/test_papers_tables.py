"""Games by methods, aggregates, published scores, and metrics of a whole curve."""

import numpy as np
import pytest

import dqn_runner
from dqn_runner.analysis import statistics
from dqn_runner.cli.report import main

GAMES = {"Pong": (-20.7, 14.6), "Boxing": (0.1, 12.1), "Freeway": (0, 29.6)}
NORMALISED = {"Pong": [0, 0.2], "Boxing": [1, 3], "Freeway": [0.4, 0.6]}


@pytest.fixture
def games(write_run):
    for game, (random, human) in GAMES.items():
        for seed, share in enumerate(NORMALISED[game]):
            write_run(random + share * (human - random), seed, env=f"ALE/{game}-v5")


def test_aggregates_by_hand(games, report):
    pool = report()[0][-1]
    assert [pool[key] for key in ("median", "iqm", "mean", "optimality_gap")] == pytest.approx(
        [0.5, 0.55, 2.6 / 3, 1.4 / 3]
    )
    assert (pool["median_ci_low"], pool["median_ci_high"]) == pytest.approx((0.4, 0.6))


def test_published_scores_stand_beside_the_runs(games, tmp_path, capsys):
    rows = "SPR,Pong,14.6\r\nSPR,ALE/Boxing-v5,12.1\r\nSPR, freeway ,0\r\nSPR,Alien,1\r\n"
    rows += "=Few,Pong,1\r\n=Few,Boxing,2\r\n\r\n"
    (path := tmp_path / "published.csv").write_bytes(f"\ufeffMethod,env,score\r\n{rows}".encode())
    found = dqn_runner.report(tmp_path / "runs", baselines=path)
    assert found["games"][0] == ["Env", "SPR", "baseline", "=Few"]
    assert found["games"][3] == ["ALE/Pong-v5", "14.60", "-17.17", "1.00"]
    assert found["games"][4] == ["Median (human)", "1.000", "0.500 [0.400, 0.600]", ""]
    assert [(row["envs"], row["published"]) for row in found["rows"] if row["env"] is None] == [(3, True), (3, False)]
    assert "Alien" in " ".join(found["notes"])

    assert not main([str(tmp_path / "runs"), "--baselines", str(path), "--out", str(tmp_path / "out")])
    assert "All envs" in capsys.readouterr().out
    assert (tmp_path / "out/games.csv").read_text().splitlines()[::3][:2] == [
        "Env,SPR,baseline,'=Few",
        "ALE/Pong-v5,14.6,-17.17,1.0",
    ]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("method;env;score", "with commas"),
        ("method,env,score\nA,Pong,n/a", "line 2"),
        ("method,env,score\nA,Pong,1,234", "too many"),
    ],
)
def test_a_bad_file_of_scores_is_refused(games, tmp_path, capsys, text, reason):
    (tmp_path / "a.csv").write_text(text)
    assert main([str(tmp_path / "runs"), "--baselines", str(tmp_path / "a.csv")]) == 2
    assert reason in capsys.readouterr().err


def test_area_and_steps_to_a_score(write_run, report):
    for lr, curves in {0.1: [[0, 0, 9], [0, 9, 3]], 0.2: [[9, 9, 9], [0, 0, 0]]}.items():
        for seed, curve in enumerate(curves):
            log = [{"step": 100 * (i + 1), "eval_return_mean": value} for i, value in enumerate(curve)]
            write_run(0, seed, [f"optimizer.lr={lr}"], {"optimizer.lr": lr}, log=log)
    assert [row["scores"] for row in report("--metric", "auc")[0]] == [{"0": 9, "1": 0}, {"0": 3, "1": 4}]
    rows, notes = report("--metric", "steps_to:9")
    assert [row["scores"] for row in rows] == [{"0": 300, "1": 200}, {"0": 100}]
    assert "never reached it" in notes


def test_a_curve_is_the_iqm_of_the_runs_that_got_there():
    values = np.array([[1, 1], [2, 2], [4, 6], [100, np.nan]])
    assert statistics.iqm_of_curves(values).tolist() == [3, 3]
    assert statistics.curve_interval(values)[:, 1].tolist() == pytest.approx([1, 6], abs=1)


def test_aggregates_and_their_intervals_are_rliables():
    """As rliable 1.2.0 gives them for these 6 seeds of 7 tasks, from 10,000 resamples."""
    theirs = {
        "median": (1.373333, (0.785, 1.738)),
        "iqm": (0.854545, (0.634, 1.253)),
        "mean": (1.303810, (0.944, 1.689)),
        "optimality_gap": (0.314762, (0.233, 0.395)),
    }
    ours = statistics.aggregates(list(np.random.RandomState(0).lognormal(-0.5, 1, (6, 7)).round(2).T))
    for name, (value, interval) in theirs.items():
        assert ours[name] == (pytest.approx(value, abs=1e-6), pytest.approx(interval, rel=0.03))
