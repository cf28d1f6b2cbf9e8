"""The seams that a researcher's own agent uses."""

import re
import shlex
import signal
from pathlib import Path

import numpy as np
import own_methods
import pytest
import torch
from run_tools import (
    TEXTBOOK,
    advance,
    assert_same_run,
    checkpoints,
    compose,
    resume,
    run,
    series,
    settings,
    signalling,
    stopped,
)

from dqn_runner import load_policy
from dqn_runner.base.squashing import squash
from dqn_runner.cli.run import main
from dqn_runner.errors import InputError, RunError
from dqn_runner.extend import DQN, Transitions
from dqn_runner.kernels.patches import PatchEncoder
from dqn_runner.learning.methods import make_agent
from dqn_runner.networks.network import Network
from dqn_runner.run import configure

PROBE = "agent._target_=own_methods.Probe"
MANUAL = (Path(__file__).parents[2] / "docs/extending.md").read_text()


@pytest.fixture
def look(monkeypatch):
    return lambda function: monkeypatch.setattr(own_methods.Probe, "look", function)


def changed(weights, others):
    return {name for name in weights if not torch.equal(weights[name], others[name])}


def own(name, *overrides):
    return make_agent(compose(f"agent._target_=own_methods.{name}", *overrides).agent)


@pytest.mark.parametrize("command", re.findall(r"^dqn-run (.*)", MANUAL, re.M))
def test_the_manuals_examples_train_and_resume_exactly(tmp_path, monkeypatch, command):
    (tmp_path / "my_parts.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.S)))
    (tmp_path / "my_conf/agent").mkdir(parents=True)
    (tmp_path / "my_conf/agent/deep.yaml").write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    typed = [*settings("eval.every=20 eval.max_steps=5"), *shlex.split(command)]
    assert main([*typed, "run_dir=whole"]) == 0
    with signalling(signal.SIGINT, 30):
        assert main([*typed, "run_dir=cut"]) == 130
    assert main(["resume=cut"]) == 0
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert bool(series(tmp_path / "cut", "gap")) == ("Conservative" in command)
    assert checkpoints(tmp_path / "cut")[-1] == (60 if "EarlyStopping" in command else 120)


@pytest.mark.parametrize("name", ["Named", "Passing"])
def test_a_constructor_gets_its_arguments_whatever_their_names(name):
    typed = "+agent.alpha=5 agent.kappa=-1 agent.entropy=auto agent.quantiles=[1,2] agent.atoms=1 agent.gamma=0.25"
    assert own(name, typed).got == (5, -1, "auto", [1, 2], 1, 0.25)
    assert own(name).got == (None, None, None, None, None, 0.99)


def test_an_argument_that_shares_a_keys_name_is_pointed_out(capsys):
    assert main(["agent._target_=own_methods.Named", "--cfg"]) == 0
    assert "gets gamma=0.99 from agent.gamma, in place of its default 0.5" in capsys.readouterr().err


def test_a_subclass_gets_its_parents_tuning_but_keeps_its_own_defaults():
    chosen = configure.compose(["agent=c51"]).agent
    for target in ("dqn_runner.extend.C51", "own_methods.MyC51"):
        found = configure.compose([f"agent._target_={target}"]).agent
        assert (found.name, found.arguments) == ("c51", chosen.arguments)
    assert (chosen.v_min, chosen.v_max) == (0, 100)
    assert configure.compose(["env=pong", "agent._target_=own_methods.WideQR"]).agent.quantiles == 200
    assert (own("WideQR").kappa, own("WideQR", "agent.kappa=3").kappa) == (2, 3)


@pytest.mark.parametrize("name", ["Plain", "Squashing", "Inheriting"])
def test_a_target_is_squashed_once(name):
    now, then = (squash(torch.full((1, 2, 1), value)) for value in (100.0, 50.0))
    batch = Transitions(now, torch.tensor([0]), torch.tensor([75.0]), torch.tensor([0.5]), then, then)
    assert own(name, "agent.squash=true").loss(batch)[1].item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        "env.frame_stack=2 network.rescale=true",
        "env.id=toy_envs:Everything-v0 network=small_cnn env.action_mask=true",
        "env.id=toy_envs:Screens-v0 network=small_cnn env.frame_stack=4",
        "network._target_=released_parts.Encoder agent.double=false",
    ],
)
def test_the_networks_on_the_inputs_give_the_batchs_outputs(build, look, monkeypatch, options):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "formats/v1/programs")
    steps = []

    def check(agent, batch):
        with torch.no_grad():
            first = batch.outputs  # it must keep its gradient
        online, target = batch.online_network(batch.obs), batch.target_network(batch.obs)
        assert (first.requires_grad, online.requires_grad, target.requires_grad) == (True, True, False)
        torch.testing.assert_close(online, first)
        torch.testing.assert_close(target, batch.target_outputs)
        torch.testing.assert_close(batch.target_network(batch.next_obs), batch.next_outputs)
        assert torch.equal(online, target) == (not steps)
        screen = batch.obs["screen"] if isinstance(batch.obs, dict) else batch.obs
        assert screen.ndim == 2 or (screen.ndim == 4 and 0.5 < screen.max() <= 1)
        steps.append(int(batch.step))

    look(check)
    advance(build(PROBE, options, "agent.target_every=0"), 32)
    assert steps == [24, 28, 32]


def test_a_recurrent_batch_has_inputs_and_the_targets_values_but_no_networks(build, look):
    def check(agent, batch):
        assert batch.obs.shape == batch.next_obs.shape == (len(batch.actions), 4)
        torch.testing.assert_close(batch.next_obs[:, 0], batch.obs[:, 0] + 0.02 * batch.obs[:, 1])  # CartPole's law
        torch.testing.assert_close(batch.target_outputs, batch.outputs)
        batch.online_network(batch.obs)

    look(check)
    with pytest.raises(RunError, match=r"own_methods\.Probe calls batch\.online_network.*buffer=recurrent"):
        advance(build(TEXTBOOK, PROBE, "buffer=recurrent buffer.sequence.length=4"), 24)


@pytest.mark.parametrize(("options", "passes"), [("", 3), ("agent.double=false", 2), ("agent=munchausen", 3)])
def test_a_loss_pays_only_for_what_it_reads(build, monkeypatch, options, passes):
    trainer, calls, forward = build(options, "compile=false"), [], Network._finish
    advance(trainer, 20)
    monkeypatch.setattr(Network, "_finish", lambda *arguments: calls.append(1) or forward(*arguments))
    trainer.learner.learn(20, 24)
    assert len(calls) == passes


def test_an_own_head_is_trained_copied_saved_and_its_metrics_resume(tmp_path):
    options = "agent._target_=own_methods.Auxiliary exploration=noisy network.dueling=true optimizer.lr=0.05"
    run(tmp_path / "whole", options)
    with stopped(47):
        run(tmp_path / "cut", options)
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")
    assert series(tmp_path / "cut", "at")[:2] == [(40, 32), (60, 52)]
    run(tmp_path / "still", options, "optimizer.lr=0")
    policy, first = (load_policy(tmp_path / name) for name in ("cut", "still"))
    heads = (each.network.head.state_dict() for each in (policy, first))
    assert {"module.reward.weight", "module.layers.2.weight"} <= changed(*heads)
    assert "head.module.layers.2.weight_sigma" in policy.network.state_dict()
    np.testing.assert_array_equal(policy.q_values([0.1] * 4), policy.q_values([0.1] * 4))
    assert resume(tmp_path / "cut", "agent.weight=2", "total_steps=124")["steps"] == 124


def test_an_own_heads_dropout_rests_while_acting_and_in_the_target(build):
    trainer = build("agent._target_=own_methods.Auxiliary")
    advance(trainer, 30)
    actor, learner = trainer.collector.actor, trainer.learner
    np.testing.assert_array_equal(*(actor.values(trainer.pool.obs, actor.state) for _ in range(2)))
    batch = learner.memory.sample(32, 0)[0]
    first, second = (learner.gradient.transitions(batch, 0) for _ in range(2))
    assert not torch.equal(first.outputs, second.outputs)
    assert torch.equal(first.next_outputs, second.next_outputs)


def test_noise_has_a_stream_that_no_loss_can_shift(tmp_path, look):
    look(lambda agent, batch: None)
    quiet = run(tmp_path / "quiet", PROBE, "exploration=noisy")
    look(lambda agent, batch: (torch.rand(3), agent.random_stream.uniform(3), None)[-1])
    assert run(tmp_path / "drawing", PROBE, "exploration=noisy")["weights_sha256"] == quiet["weights_sha256"]


@pytest.mark.parametrize(("rollouts", "target", "samples"), [(True, True, False), (False, False, True)])
def test_memory_target_and_actor_are_separate_choices(build, look, monkeypatch, rollouts, target, samples):
    for name, value in {"uses_rollouts": rollouts, "uses_target_network": target, "samples_actions": samples}.items():
        monkeypatch.setattr(own_methods.Probe, name, value, raising=False)
    stale = []
    look(lambda agent, batch: stale.append(not torch.equal(batch.outputs, batch.target_outputs)))
    trainer = build(PROBE, "buffer.n_step=4")
    advance(trainer, 40)
    logged = trainer.metrics()[0]
    assert ("replay_fill" not in logged, any(stale), "epsilon" not in logged) == (rollouts, target, samples)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("Lacking", "own_methods.Lacking cannot be built.*loss, q_values"),
        ("FlatHead", r"head of own_methods.FlatHead gives \(2, 2\).*\(2, 2, 1\)"),
        ("NarrowHead", "head of own_methods.NarrowHead fails"),
        ("WideValues", r"own_methods.WideValues.q_values gives \(2, 2, 1\)"),
        ("Mixing agent.squash=true", "agent.squash=true, Mixing.target mixes"),
        ("Auxiliary agent.weight=0.5", "agent.weight cannot take 0.5"),
        ("Auxiliary agent.wieght=2", "no setting or argument 'wieght'. Did you mean weight"),
    ],
)
def test_a_mistake_that_shows_at_once_is_refused_by_name(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        run(tmp_path / "run", f"agent._target_=own_methods.{options}")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda loss, error: [loss], "must return two tensors"),
        (lambda loss, error: (loss + loss[:, None], error), r"losses of shape \(4, 4\)"),
        (lambda loss, error: (loss.mean(), error), r"losses of shape \(\)"),
        (lambda loss, error: (loss, error[:2]), r"errors of shape \(2,\)"),
        (lambda loss, error: (loss.detach(), error), "has no gradient"),
        (lambda loss, error: (loss, error, {"gap": error}), "'gap'.*must be one number"),
        (lambda loss, error: (loss, error, {"loss": 1.0}), "cannot log 'loss'"),
    ],
)
def test_a_wrong_loss_is_named(tmp_path, look, spoil, reason):
    look(lambda agent, batch: spoil(*DQN.loss(agent, batch)))
    with pytest.raises(RunError, match=reason) as raised:
        run(tmp_path, PROBE, "buffer=prioritized")
    assert "own_methods.Probe" in str(raised.value)


def test_what_is_harmless_but_suspect_gets_one_warning(tmp_path, look, capsys):
    look(lambda agent, batch: (DQN.loss(agent, batch)[0].mean(), batch.returns, {"empty": float("nan")}))
    assert run(tmp_path / "a", PROBE)["status"] == "finished"
    printed = capsys.readouterr().err
    assert [printed.count(text) for text in ("losses of shape ()", "'empty'")] == [1, 1]
    assert not series(tmp_path / "a", "empty")


def test_an_exception_is_named_and_loses_nothing(tmp_path, monkeypatch):
    options = "agent._target_=own_methods.FailsLate"
    run(tmp_path / "whole", options)
    with monkeypatch.context() as broken:
        broken.setenv("OWN_METHODS_BROKEN", "")
        with pytest.raises(
            RunError, match=r"own_methods.FailsLate.loss raised KeyError: 'typo' \(own_methods.py, line"
        ):
            run(tmp_path / "cut", options)
    assert load_policy(next((tmp_path / "cut/checkpoints/snapshots").iterdir())).step == 64
    resume(tmp_path / "cut")
    assert_same_run(tmp_path / "cut", tmp_path / "whole")


def test_compiling_keeps_the_fast_path_for_screens(build):
    trainer = build("env.id=toy_envs:Screens-v0 network=small_cnn compile=true")
    assert isinstance(trainer.network.encoder.parts[0], PatchEncoder)
    assert trainer.path.startswith("kernels for the network and the loss")


@pytest.mark.parametrize("double", [True, False])
def test_without_double_the_next_choice_follows_replaced_next_outputs(build, look, double):
    follows = []

    def check(*arguments):
        batch = arguments[-1]
        for changed in (batch, batch._replace(returns=batch.returns), batch._replace(next_outputs=-batch.next_outputs)):
            follows.append(changed._replace(next_outputs=(new := batch.next_outputs + 1)).next_choice is new)

    look(check)
    advance(build(PROBE, f"agent.double={double}"), 24)
    assert set(follows) == {not double}


@pytest.mark.parametrize("encoder", ["Pretrained", "PretrainedKept"])
def test_a_frozen_backbone_keeps_its_statistics(tmp_path, encoder):
    run(tmp_path, f"network._target_=own_classes.{encoder}")
    module = load_policy(tmp_path).network.encoder.module
    assert (module.backbone[1].running_mean == 0.25).all()
    assert module.top.running_mean.any()
