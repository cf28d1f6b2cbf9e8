import ale_py
import gymnasium
import pytest

from dqn_runner.analysis.atari import RANDOM_AND_HUMAN, random_and_human


def test_verdicts(write_lr, report):
    write_lr(0.1, [10, 11, 12, 13, 14])
    write_lr(0.2, [1, 2, 3, 4])
    write_lr(0.3, [5, 6, 10.5, 11.5, 500])
    write_lr(0.4, [0, 1])
    write_lr(0.5, [None], status="failed")
    rows, notes = report()
    assert [row["verdict"] for row in rows] == ["best", "unclear", "worse", "too few seeds", None]
    assert [row["p_best_beats"] for row in rows] == [None, pytest.approx(17 / 25), 1, 1, None]
    assert rows[0]["ci_low"] < rows[0]["iqm"] == 12 < rows[0]["ci_high"]
    assert "Too few seeds" in notes


def test_minimize_turns_the_ranking_round(write_lr, report):
    write_lr(0.1, [5, 6, 7, 8])
    write_lr(0.2, [1, 2, 3, 4])
    best, other = report("--minimize")[0]
    assert (best["overrides"], other["p_best_beats"], other["verdict"]) == (["optimizer.lr=0.2"], 1, "worse")


def test_a_logged_metric_is_the_mean_of_the_last_tenth(write_run, report):
    write_run(None, log=[{"step": step, "episode_return": step} for step in (100, 899, 900, 1000)])
    assert "--metric episode_return" in report()[1]
    assert report("--metric", "episode_return")[0][0]["iqm"] == 950


def test_atari_games_are_pooled_on_the_human_scale(write_lr, report):
    write_lr(0.1, [14.6, 14.6], env="ALE/Pong-v5", steps=7)
    write_lr(0.1, [1.7, 1.7], env="BreakoutNoFrameskip-v4", steps=7)
    rows, notes = report()
    assert [row["human_normalized"] for row in rows] == [1, 0, 0.5]
    assert [rows[2][key] for key in ("env", "normalization", "ci_low", "ci_high")] == [None, "human", 0.5, 0.5]
    assert "DQN Zoo" in notes
    assert {row["human_normalized"] for row in report("--metric", "steps")[0]} == {None}


def test_the_57_games_are_ale_ids_and_variants_have_no_baseline():
    gymnasium.register_envs(ale_py)
    assert sum(f"ALE/{game}-v5" in gymnasium.registry for game in RANDOM_AND_HUMAN) == 57
    assert random_and_human({"id": "MinAtar/Breakout-v0"}) is None
    assert random_and_human({"id": "ALE/Breakout-v5", "kwargs": {"mode": 4}}) is None


def test_pooling_uses_only_the_envs_that_every_setting_has(write_lr, report):
    for env, first, second in [("A-v0", [0, 100], [300, 400]), ("B-v0", [-5, -5], [-5, -5])]:
        write_lr(0.1, first, env=env)
        write_lr(0.2, second, env=env)
    write_lr(0.1, [1e6, 2e6], env="C-v0")
    rows, notes = report()
    pooled = [(row["overrides"], row["envs"], row["mean"]) for row in rows if row["normalization"] == "min-max"]
    assert pooled == [(["optimizer.lr=0.2"], 2, (0.875 + 0.5) / 2), (["optimizer.lr=0.1"], 2, (0.125 + 0.5) / 2)]
    assert "omits: C-v0" in notes


@pytest.mark.parametrize(
    ("values", "capped", "scored"),
    [
        ({"eval.max_steps": 60}, 10, False),
        ({"env.max_episode_steps": 60}, 0, False),
        ({"eval.max_steps": 10_000}, 0, True),
        ({"eval.max_steps": 27_000}, 3, True),
    ],
)
def test_games_that_were_cut_short_have_no_human_score(write_run, report, values, capped, scored):
    write_run(-1, values=values, env="ALE/Pong-v5", eval_capped=capped)
    rows, notes = report()
    assert (rows[0]["human_normalized"] is not None) == ("No human-normalised score" not in notes) == scored
