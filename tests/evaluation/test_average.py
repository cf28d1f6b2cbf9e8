"""`eval.average`: the policy is a running mean of the weights."""

from types import SimpleNamespace

import pytest
import torch
from run_tools import resume, run, series, stopped

from dqn_runner import load_policy
from dqn_runner.envs.spec import Field, Spec
from dqn_runner.evaluation.current import CurrentPolicy

LONG = "total_steps=400 eval.every=100"


def test_the_mean_lags_a_steady_drift_by_about_its_span_and_takes_statistics_as_they_are():
    network = torch.nn.BatchNorm1d(1)
    network.device = torch.device("cpu")
    spec = Spec((Field("v", "vector", (1,), "float32"),), (2,))
    trainer = SimpleNamespace(network=network, spec=spec, step=0, wrapper_states=dict)
    current = CurrentPolicy(trainer, 0.03, None)
    while trainer.step < 100_000:
        trainer.step = min(current.due, 100_000)
        network.weight.data[:] = network.running_mean[:] = trainer.step
        current.follow()
    weights = current.pack()["weights"]
    assert weights["weight"].item() == pytest.approx(97_500, abs=300)
    assert weights["running_mean"].item() == network.weight.item() == 100_000


def test_it_changes_the_policy_alone_and_resumes_exactly(tmp_path):
    plain, averaged = run(tmp_path / "plain", LONG), run(tmp_path / "averaged", LONG, "eval.average=0.5")
    with stopped(290):
        run(tmp_path / "cut", LONG, "eval.average=0.5")
    resume(tmp_path / "cut")
    assert plain["weights_sha256"] == averaged["weights_sha256"]
    values = {each.name: load_policy(each).q_values([0.0] * 4).tolist() for each in tmp_path.iterdir() if each.is_dir()}
    assert values["cut"] == values["averaged"] != values["plain"]
    assert series(tmp_path / "cut", "eval_return_mean") == series(tmp_path / "averaged", "eval_return_mean")
