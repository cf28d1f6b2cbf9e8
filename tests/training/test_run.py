"""How a run starts and ends."""

import numpy as np
import pytest
import torch
from run_tools import TEXTBOOK, advance, assert_same_run, checkpoints, resume, run, series, settings, stopped, summary

from dqn_runner import load_policy, train
from dqn_runner.cli.run import main
from dqn_runner.errors import InputError
from dqn_runner.networks.weights import all_finite, sha256

OWN_NETWORK = "network._target_=own_classes.Regularised +network.width=6"


@pytest.mark.parametrize("options", ["agent=dqn", f"exploration=noisy {OWN_NETWORK}"])
def test_the_weights_depend_on_the_seed_and_not_on_what_is_watched(tmp_path, options):
    unwatched = "eval.episodes=0 log_every=0 checkpoint.every=0"
    variants = ("seed=1", "seed=2", "seed=1 eval.every=7 eval.epsilon=0.5", f"seed=1 {unwatched}")
    first, other, *same = (run(tmp_path / str(i), options, each)["weights_sha256"] for i, each in enumerate(variants))
    assert same == [first, first]
    assert other != first


def test_init_from_takes_the_weights_and_nothing_else(tmp_path):
    source, start = tmp_path / "source", f"init_from={tmp_path / 'source'} seed=5"
    weights = run(source, TEXTBOOK)["weights_sha256"]
    idle = run(tmp_path / "idle", start, "total_steps=20")
    assert (idle["weights_sha256"], idle["steps"], idle["updates"]) == (weights, 20, 0)
    assert series(tmp_path / "idle", "epsilon") == series(source, "epsilon")[:1]
    with pytest.raises(InputError, match="do not fit"):
        run(tmp_path / "wider", start, "network.hidden=[9]")
    assert not (tmp_path / "wider").exists()

    run(tmp_path / "straight", start)
    with stopped(3):
        run(tmp_path / "run", start)
    source.rename(tmp_path / "moved")
    resume(tmp_path / "run" / "checkpoints" / "step_0000000000")
    assert_same_run(tmp_path / "run", tmp_path / "straight")


def test_stop_at_return_compares_a_periodic_evaluation(tmp_path):
    found = run(tmp_path, "env.id=envs_for_tests:Counter-v0 stop_at_return=3")
    assert (found["status"], found["steps"], found["eval_return_mean"]) == ("finished", 50, 3)
    assert resume(tmp_path)["steps"] == 50
    assert resume(tmp_path, "stop_at_return=3.5")["steps"] == 120


def test_the_best_policy_is_that_of_the_best_evaluation(tmp_path):
    found = run(tmp_path, "eval.every=10 eval.max_steps=100 eval.epsilon=0.5 checkpoint.snapshot_every=10")
    best, step = max((value, step) for step, value in series(tmp_path, "eval_return_mean"))
    assert found["best_eval_return_mean"] == best > found["eval_return_mean"]
    snapshot = load_policy(tmp_path / "checkpoints" / "snapshots" / f"step_{step:010d}.npz")
    assert sha256(load_policy(tmp_path, best=True).network) == sha256(snapshot.network) != found["weights_sha256"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("env.kwargs.fault=raise", "At step 49: Env 0 (envs_for_tests:Faulty-v0) failed at step 2 of its episode 17"),
        ("env.kwargs.fault=obs", "At step 49: Env 0"),
        ("env.kwargs.fault=reward", "The reward is inf"),
        ("+agent.gradient=true", "The weights became NaN"),
        ("+agent.gradient=true buffer=prioritized exploration=param_noise", "The weights became NaN"),
        ("+agent.gradient=false", "At step 60: Training diverged. The loss"),
    ],
)
def test_a_failure_names_its_step_and_keeps_the_last_checkpoint(tmp_path, capsys, options, cause):
    faulty_env = "env.id=envs_for_tests:Faulty-v0 env.kwargs.at=50"
    source = faulty_env if "fault" in options else "agent._target_=own_classes.Poisoned +agent.at=7"
    assert main(settings(source, options, f"run_dir={tmp_path}")) == 1
    message = capsys.readouterr().err
    assert cause in message
    assert "step_0000000040, is intact" in message
    assert "Traceback" not in message
    assert "Traceback" in (tmp_path / "run.log").read_text()
    assert (summary(tmp_path)["status"], checkpoints(tmp_path)) == ("failed", [40])
    assert all_finite(load_policy(tmp_path).network)


def test_the_compiled_path_stops_when_it_diverges(tmp_path, capsys):
    assert main(settings("optimizer.lr=1e30 agent.loss=mse checkpoint.every=4", f"run_dir={tmp_path}")) == 1
    assert "Lower optimizer.lr" in capsys.readouterr().err
    assert all_finite(load_policy(tmp_path).network)


def test_an_agent_of_ones_own_sets_the_loss(tmp_path):
    own = "agent._target_=own_classes.Constant +agent.value=7 buffer=prioritized env.id=toy_envs:Corridor-v0"
    run(tmp_path, own, "optimizer.lr=0.05 agent.updates=8 exploration.end=1")
    np.testing.assert_allclose(load_policy(tmp_path).q_values(2), 7, atol=0.1)


def test_dropout_and_batch_norm_rest_while_acting_and_in_targets(build):
    trainer = build(OWN_NETWORK)
    advance(trainer, 30)
    learner, before = trainer.learner, sha256(trainer.network)
    assert trainer.network.state_dict()["encoder.module.1.running_mean"].any()
    values = [trainer.collector.actor.values(trainer.pool.obs, trainer.collector.actor.state) for _ in range(5)]
    assert (values == values[0]).all()
    assert sha256(trainer.network) == before
    batch = learner.memory.sample(32, 0)[0]
    first, second = (learner.gradient.transitions(batch, 0) for _ in range(2))
    assert not torch.equal(first.outputs, second.outputs)
    assert torch.equal(first.next_outputs, second.next_outputs)


def test_init_from_builds_the_saved_network_unless_one_is_typed(tmp_path):
    first = run(tmp_path / "first", TEXTBOOK, "agent=qr agent.quantiles=3 network.dueling=true env.frame_stack=2")
    typed = ["env=cartpole", "agent=qr", f"init_from={tmp_path / 'first'}", "total_steps=1", "eval.episodes=0"]
    assert train([*typed, f"run_dir={tmp_path / 'a'}"], quiet=True)["weights_sha256"] == first["weights_sha256"]
    with pytest.raises(InputError, match="do not fit this network"):
        train([*typed, "network.hidden=[9]", f"run_dir={tmp_path / 'b'}"], quiet=True)
