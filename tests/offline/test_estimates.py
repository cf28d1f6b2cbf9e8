"""Estimates beside worked values and exact ones."""

import json

import numpy as np
import pytest

from benchmarks.logged import drawn, outcome
from dqn_runner.cli.evaluate import main as dqn_eval
from dqn_runner.offline.fitted import Steps, fit, partition
from dqn_runner.offline.weighted import Weighted


def test_the_worked_values_of_the_weighted_estimators():
    weighted = Weighted(np.array([2, 0.5, 0.5, 1]), np.array([2, 2]), 0.5)
    rewards, q, later = np.array([1, 2, 0, 6]), np.array([2, 1, 1, 3]), np.array([2, 0, 2, 0])
    assert weighted.mean(np.zeros(2), rewards) == pytest.approx(2.466667)
    assert weighted.mean(np.full(2, 1.5), rewards + 0.5 * later - q) == pytest.approx(2.333333)
    assert weighted.effective_sample_size == pytest.approx(1.8)


def test_an_episode_that_has_ended_keeps_its_weight():
    assert Weighted(np.array([3.0, 1, 1]), np.array([1, 2]), 1).mean(np.zeros(2), np.array([0, 0, 8])) == 2


def test_the_worked_value_of_the_fit():
    ages, none = np.tile([0, 1, 2], 100), np.zeros(300, int)
    rewards, discounts = np.array([1.0, 2, 0])[ages], np.array([0.9, 0, 0])[ages]
    rows = 1.0 * ages[:, None], none, np.arange(300) // 3, none, rewards, discounts, ages < 2, ages < 2, none > 0
    assert fit(Steps(*rows, np.arange(0, 300, 3))).value == pytest.approx(2.8, abs=1e-4)


def test_states_that_repeat_are_the_cells():
    rng = np.random.default_rng(0)
    states = rng.integers(12, size=2000)
    cells = partition(rng.normal(size=(12, 5))[states], states % 2, np.ones(2000, bool), 30)
    assert len(set(cells)) == len(set(zip(cells, states, strict=True))) == 12


def estimated(capsys, run, data):
    capsys.readouterr()
    assert not dqn_eval([str(run), "--data", str(data), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
@pytest.mark.parametrize("draw", [0, 9])
def test_the_interval_holds_the_truth(tmp_path, learn, capsys, draw):
    task, rng = drawn(draw, episodes=400), np.random.default_rng(0)
    task.write(tmp_path / "log.csv", rng)
    own = learn(tmp_path / "log.csv", "agent=bc total_steps=2000 network.hidden=[32] agent.batch_size=64 eval.every=0")
    again = estimated(capsys, tmp_path / "run", tmp_path / "log.csv")
    assert (again["estimate_episodes"], again["estimate"]) == (80, pytest.approx(own["estimate"]))
    truth, found = task.value_of(tmp_path / "run"), []
    for _ in range(12):
        task.write(tmp_path / "fresh.csv", rng)
        found.append(estimated(capsys, tmp_path / "run", tmp_path / "fresh.csv"))
    assert {each["estimate_episodes"] for each in found} == {400}
    assert sum(each["estimate_low"] <= truth <= each["estimate_high"] for each in found) >= 10
    assert np.mean([each["estimate"] for each in found]) == pytest.approx(truth, rel=0.05)
    assert np.mean([each["estimators"]["doubly_robust"]["estimate"] for each in found]) == pytest.approx(truth, rel=0.1)
    assert np.mean([each["logged_return"] for each in found]) == pytest.approx(task.value(task.logging), rel=0.03)


@pytest.mark.slow
def test_the_defaults_improve_on_the_logs_where_plain_dqn_gets_no_estimate():
    assert outcome(2, ("total_steps=6000",))["closed"] > 0.5
    plain = outcome(2, ("total_steps=2000", "agent=dqn"))
    assert plain["closed"] < 0
    assert plain["estimate"] is plain["estimate_low"] is None
    assert "never took" in plain["estimate_note"]


def written(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return path


def test_episodes_of_a_fixed_length_whose_time_is_not_seen(tmp_path, learn):
    rng = np.random.default_rng(0)
    rows = [(e, t, 1, rng.integers(2), 1, int(t == 9)) for e in range(300) for t in range(10)]
    found = learn(written(tmp_path / "log.csv", "episode,time,x,action,reward,terminated", rows))
    assert [found["estimate"], found["logged_return"]] == pytest.approx([(1 - 0.9**10) / 0.1] * 2, rel=1e-3)
    endless = written(tmp_path / "endless.csv", "episode,time,x,action,reward", [row[:-1] for row in rows])
    assert learn(endless, name="endless")["estimate"] == pytest.approx(10, rel=1e-3)
    assert "no bound" in learn(endless, "agent.gamma=1", name="undiscounted")["estimate_note"]


def test_propensities_correct_for_what_the_policy_does_not_see(tmp_path, learn):
    rng = np.random.default_rng(0)
    keen = rng.integers(2, size=20_000)  # they pay 1 whatever is done, and mostly get action 1
    actions = np.where(rng.random(20_000) < 0.8, keen, 1 - keen)
    rows = zip([1] * 20_000, actions, keen, np.where(actions == keen, 0.8, 0.2), strict=True)
    found = learn(written(tmp_path / "log.csv", "x,action,reward,propensity", rows))
    assert abs(found["estimators"]["fqe"]["estimate"] - 0.5) > 0.2
    assert found["estimate_low"] < 0.5 < found["estimate_high"]


def test_few_episodes_and_rare_rewards_give_no_confident_number(tmp_path, learn):
    rows = [(1, i % 2, int(i < 3)) for i in range(1000)]
    found = learn(written(tmp_path / "rare.csv", "x,action,reward", rows), "data.holdout=0.1")
    assert found["estimate_high"] - found["estimate"] > 0.01
    found = learn(written(tmp_path / "few.csv", "x,action,reward", rows[:30]), name="few")
    assert found["estimate"] is None
    assert "Only 6 episode(s)" in found["estimate_note"]
