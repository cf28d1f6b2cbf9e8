"""From the replay to the weights."""

import numpy as np
import pytest
import torch
from run_tools import TEXTBOOK, advance

from dqn_runner.extend import pick
from dqn_runner.learning.values import Values

RECURRENT = "buffer=recurrent network.core_size=6 buffer.sequence.length=4 buffer.sequence.burn_in=3"


def on_device(gradient, batch):
    return gradient.transitions(batch, 0)


@pytest.mark.parametrize("envs", [1, 3, 8])
def test_updates_follow_the_steps_however_many_envs_take_them(build, envs):
    trainer = build(f"num_envs={envs} agent.learning_starts=48 agent.train_every=4 agent.updates=2")
    advance(trainer, 48)
    assert trainer.updates == 0
    advance(trainer, 120)
    assert trainer.updates == 2 * (120 - 48) // 4


@pytest.mark.parametrize("tau", [1, 0.25])
def test_the_target_moves_only_when_it_is_due(build, tau):
    trainer = build(f"agent.learning_starts=0 agent.target_every=25 agent.target_tau={tau}")
    online, target = trainer.learner.weights.flat, trainer.learner.target.flat
    first = online.clone()
    advance(trainer, 24)
    assert torch.equal(target, first)
    assert not torch.equal(online, first)
    advance(trainer, 25)
    torch.testing.assert_close(target, tau * online + (1 - tau) * first, rtol=0, atol=1e-7)


@pytest.mark.parametrize("compile", ["auto", "false"])
@pytest.mark.parametrize("double", [True, False])
def test_the_loss_is_weighted_and_new_priorities_are_not(build, monkeypatch, compile, double):
    trainer = build(
        f"compile={compile} agent.double={double} buffer=prioritized agent.loss=mse agent.batch_size=32",
        "buffer.priority.alpha=1 buffer.priority.beta=1 agent.target_every=0 optimizer.lr=0.05",
    )
    learner, replay = trainer.learner, trainer.learner.memory
    advance(trainer, 80)
    learner.metrics(80)
    batch, keys = replay.sample(32, 80)
    assert batch.weights.min() < 0.9
    obs = {name: torch.from_numpy(array) for name, array in batch.obs.items()}
    online, target = (
        torch.func.functional_call(trainer.network, weights.state_dict(), (obs,))[0][..., 0].numpy()
        for weights in (learner.weights, learner.target)
    )
    assert (online[32:].argmax(1) != target[32:].argmax(1)).any()
    every, chosen = np.arange(32), (online if double else target)[32:].argmax(1)
    errors = batch.returns + batch.discounts * target[32 + every, chosen] - online[every, batch.actions]

    monkeypatch.setattr(replay, "sample", lambda *_: (batch, keys))
    learner.learn(80, 84)
    assert replay.sampler.priorities[keys.rows] == pytest.approx(abs(errors), abs=1e-5)
    logged = learner.metrics(84)
    assert logged["loss"] == pytest.approx((batch.weights * errors**2).mean(), rel=1e-4)
    assert logged["q_mean"] == pytest.approx(online[every, batch.actions].mean(), rel=1e-4)


@pytest.mark.parametrize("core", ["lstm", "gru"])
def test_a_replayed_sequence_has_the_values_seen_when_acting(build, core):
    trainer = build(
        TEXTBOOK, RECURRENT, f"network.core={core} agent.train_every=0 num_envs=2 env.frame_stack=2 buffer.n_step=2"
    )
    actor, acted = trainer.collector.actor, {}
    values = actor.values

    class Recording(Values):
        def __call__(self, obs, *rest):
            found = values(obs, *rest)
            acted.update(zip(map(bytes, *obs.values()), found, strict=True))
            return found

    actor.values = Recording()
    advance(trainer, 200)
    batch, _ = trainer.learner.memory.sample(200, 0)
    sequences, transitions = batch.sequences, on_device(trainer.learner.gradient, batch)
    assert set(sequences.burn_in) == {0, 2, 3}
    assert len(set(sequences.lengths)) > 1
    main = next(iter(batch.obs.values()))[sequences.burn_in.sum() :]
    expected = [acted[bytes(obs)] for obs in main[sequences.now]]
    np.testing.assert_allclose(transitions.outputs.detach()[..., 0], expected, atol=1e-6)
    for obs, outputs in zip(main[sequences.next], transitions.next_outputs[..., 0], strict=True):
        if bytes(obs) in acted:  # nothing acts on an episode's last observation
            np.testing.assert_allclose(outputs, acted[bytes(obs)], atol=1e-6)


def test_padding_and_burn_in_add_no_loss(build):
    """The gradient of a batch is that of its sequences, each stepped through alone."""
    trainer = build(RECURRENT, "agent.train_every=0 agent.gamma=0 agent.loss=mse env.max_episode_steps=7")
    advance(trainer, 30)
    network, gradient = trainer.network, trainer.learner.gradient
    batch, _ = trainer.learner.memory.sample(12, 0)
    sequences, ((name, obs),) = batch.sequences, batch.obs.items()
    parts = torch.from_numpy(obs)[:, None].split([*sequences.burn_in, *sequences.lengths])
    assert len(set(sequences.lengths)) > 1
    outputs = []
    for state, history, main in zip(torch.from_numpy(sequences.state)[:, None], parts[:12], parts[12:], strict=True):
        for x in history:
            state = network({name: x}, state)[1].detach()
        for x in main[:-1]:
            output, state = network({name: x}, state)
            outputs.append(output)
    loss = (pick(torch.cat(outputs), torch.from_numpy(batch.actions).long()) - 1).square().mean()
    torch.testing.assert_close(gradient(batch, 0)[0], loss.detach())
    weights = trainer.learner.weights
    torch.testing.assert_close(weights.views(gradient.flat), list(torch.autograd.grad(loss, weights.parameters)))


@pytest.mark.parametrize("options", ["buffer=nstep", RECURRENT])
def test_masks_line_up_with_their_steps(build, options):
    trainer = build("env.id=envs_for_tests:Masked-v0 env.action_mask=true compile=false buffer.n_step=1", options)
    advance(trainer, 12)
    batch, _ = trainer.learner.memory.sample(30, 0)
    transitions = on_device(trainer.learner.gradient, batch)
    forbidden, going = transitions.mask.int().argmin(1), transitions.discounts > 0
    assert set(forbidden.tolist()) == {0, 1, 2}
    assert (forbidden != transitions.actions).all()
    assert torch.equal(transitions.next_mask.int().argmin(1)[going], forbidden[going] + 1)


@pytest.mark.parametrize("agent", ["dqn", "dqn compile=false", "c51", "qr", "cvar", f"dqn {RECURRENT}"])
def test_a_masked_actions_value_never_reaches_a_target(build, agent):
    masks = "env.kwargs.masks=[[0,1,1],[0,1,1],[0,1,1]] env.action_mask=true env.id=envs_for_tests:Masked-v0"
    trainer = build(TEXTBOOK, masks, f"agent={agent} agent.double=false")
    advance(trainer, 12)
    learner, (batch, _) = trainer.learner, trainer.learner.memory.sample(16, 0)
    before = float(learner.gradient(batch, 0)[0])
    bias = learner.target.state_dict()["head.linear.bias"].view(3, -1)
    bias[0, -1] += 50
    assert float(learner.gradient(batch, 0)[0]) == before
    bias[1, -1] += 50
    assert float(learner.gradient(batch, 0)[0]) != before
