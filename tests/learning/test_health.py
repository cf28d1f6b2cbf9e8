"""What a run that is not learning says, and that a healthy one says nothing."""

import pytest
from run_tools import assert_same_run, resume, run

from dqn_runner.learning import health

LONG = "total_steps=3200 log_every=1000 eval.episodes=0 checkpoint.every=0 buffer.capacity=3200 agent.batch_size=16"
STUCK = "env.id=toy_envs:Stuck-v0"
# With one action to take, its first episodes are as good as any.
FOUND_AT_ONCE = "env.id=awkward_envs:AwkwardSiren-v0 env.kwargs.length=2 env.actions=[0]"
FAINT_BONUS = "bonus=rnd bonus.weight=1e-6"


def findings(folder):
    return [line for line in (folder / "run.log").read_text().splitlines() if "may not be learning" in line]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (f"{STUCK} env.kwargs.blind=true", "input is constant"),
        (f"{STUCK} env.kwargs.pay=0", "each of 3,000 steps paid 0"),
        ("env.id=MountainCar-v0 agent=pqn num_envs=4", "paid -1"),
        (f"{STUCK} env.kwargs.pay=1e-6 network.scale_values=false optimizer.lr=0", "Q-values are near"),
        (f"{STUCK} env.kwargs.pay=1e-6 network.scale_values=false optimizer.lr=0 {FAINT_BONUS}", "Q-values are near"),
        ("optimizer.lr=0", "greedy policy has not changed"),
    ],
)
def test_it_names_the_cause_once(tmp_path, options, cause):
    run(tmp_path, LONG, options)
    resume(tmp_path, "total_steps=4200")
    (finding,) = findings(tmp_path)
    assert cause in finding


@pytest.mark.parametrize("options", ["", STUCK, f"{STUCK} env.kwargs.pay=1e-6", FOUND_AT_ONCE])
def test_a_healthy_run_says_nothing(tmp_path, options):
    run(tmp_path, LONG, "exploration.steps=1000", options)
    assert not findings(tmp_path)


def test_a_long_run_waits_longer_for_its_first_reward(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "PATIENCE", (1000, 1000))
    run(tmp_path, LONG, f"{STUCK} env.kwargs.pay=0 total_steps=30000 agent.train_every=64")
    (finding,) = findings(tmp_path)
    assert "each of 3,000 steps paid 0" in finding


def test_looking_at_a_noisy_policy_keeps_an_extended_run_exact(tmp_path):
    run(tmp_path / "whole", LONG, "exploration=noisy total_steps=2100")
    run(tmp_path / "cut", LONG, "exploration=noisy total_steps=1000")
    resume(tmp_path / "cut", "total_steps=2100")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
