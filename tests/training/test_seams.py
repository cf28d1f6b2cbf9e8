"""A method of one's own: modules, windows, extras, horizons, resets, explorers, samplers and optimizers."""

import copy

import numpy as np
import pytest
import torch
from awkward_envs import Stairs, named
from gymnasium.vector import SyncVectorEnv
from own_parts import Watching
from run_tools import TEXTBOOK, advance, assert_resumes_exactly, run, series, settings

from dqn_runner import load_policy, train
from dqn_runner.errors import InputError, RunnerError
from dqn_runner.learning.actors import Actor
from dqn_runner.learning.explorers import EpsilonGreedy

FORESEEING, WATCHING = "agent._target_=own_parts.Foreseeing", "agent._target_=own_parts.Watching"
EXPLORER, SAMPLER = "exploration._target_=own_parts.Counting", "buffer.sampler._target_=own_parts.Ranked"
STAIRS = f"{TEXTBOOK} {named('Stairs')} env.kwargs.length=5 {WATCHING} agent.batch_size=16 agent.gamma=0.5"
GOALS = "env.id=dqn_runner/BitFlip-v0 env.kwargs.bits=4"


def batches(build, *options):
    Watching.seen.clear()
    advance(build(*options), 200)
    return Watching.seen


@pytest.mark.parametrize("options", ["", "compile=false buffer=compressed num_envs=2", "buffer.n_step=5"])
def test_a_window_holds_the_steps_that_followed(build, options):
    for batch in batches(build, STAIRS, "agent.lookahead=3", options):
        obs, actions, rewards, valid = batch.window
        times = batch.obs + torch.arange(4)
        assert torch.equal(obs[..., 0], times.clamp(max=5))
        assert torch.equal(valid, times[:, :3] < 5)
        assert torch.equal(rewards, (10 * times[:, 1:] + actions) * valid)
        assert torch.equal(actions[:, 0], batch.actions)


def test_a_relabelled_window_has_the_new_goal_throughout(build):
    for batch in batches(build, TEXTBOOK, GOALS, WATCHING, "agent.lookahead=2 buffer=her"):
        obs, _, rewards, valid = batch.window
        assert (obs["desired_goal"] == batch.obs["desired_goal"][:, None]).all()
        missed = (obs["achieved_goal"] != obs["desired_goal"]).any(dim=2)[:, 1:]
        assert torch.equal(rewards, -1.0 * missed * valid)


@pytest.mark.parametrize(
    "options", ["", "buffer=recurrent buffer.sequence.length=4", "num_envs=2 env.parallel=true compile=false"]
)
def test_extras_belong_to_their_steps(build, options):
    for batch in batches(build, STAIRS, "env.keep_info=[effort]", options):
        assert torch.equal(batch.extras["effort"], (batch.obs[:, 0] + 1) ** 2)
        assert not batch.extras["is_demo"].any()
        assert "num_envs" in options or torch.equal((batch.extras["number"] - 1) % 5, batch.obs[:, 0].long())


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_env_gives_its_info_too(tmp_path, mode):
    Watching.seen.clear()
    typed = settings(TEXTBOOK, WATCHING, f"env.keep_info=[effort] num_envs=2 run_dir={tmp_path}")
    train(typed, env=lambda: SyncVectorEnv([lambda: Stairs(5)] * 2, autoreset_mode=mode), quiet=True)
    efforts, times = (
        torch.cat(each) for each in zip(*((x.extras["effort"], x.obs[:, 0]) for x in Watching.seen), strict=True)
    )
    assert torch.equal(efforts, (times + 1) ** 2)
    assert efforts.max() == 25


def test_preloaded_steps_are_demonstrations(build, tmp_path):
    np.savez(tmp_path / "a.npz", observations=[[9]] * 31, actions=[0] * 30, rewards=[0] * 30, terminations=[0] * 30)
    seen = batches(build, STAIRS, f"buffer.preload={tmp_path / 'a.npz'} buffer.capacity=400")
    assert all(torch.equal(batch.extras["is_demo"], batch.obs[:, 0] == 9) for batch in seen)
    assert seen[0].extras["is_demo"].any()


def test_each_batch_has_the_horizon_that_the_agent_gave(build, monkeypatch):
    monkeypatch.setattr(Watching, "horizon", lambda _, updates: (1 + updates % 3, 0.5 + updates % 2 / 4), raising=False)
    for updates, batch in enumerate(batches(build, STAIRS, "buffer.n_step=3 exploration.end=1 env.actions=[0]")):
        n, gamma = 1 + updates % 3, 0.5 + updates % 2 / 4
        for time, value, discount in zip(batch.obs[:, 0].int().tolist(), batch.returns, batch.discounts, strict=True):
            assert value == sum(gamma**k * 10 * (time + k + 1) for k in range(min(n, 5 - time)))
            assert discount == gamma**n * (time + n < 5)


@pytest.mark.parametrize("options", ["", "env.id=envs_for_tests:Spaces-v0 env.kwargs.observation=tiny_image"])
def test_an_agents_modules_are_trained_as_in_plain_pytorch(build, options):
    found = []
    for path in ("compile=auto", "compile=false"):
        loop = build(FORESEEING, "optimizer=sgd", path, options)
        first = copy.deepcopy(loop.network.agent_modules.state_dict())
        advance(loop, 60)
        assert not any(tensor.equal(first[name]) for name, tensor in loop.network.agent_modules.state_dict().items())
        found.append(loop.network.state_dict())
    torch.testing.assert_close(*found, rtol=1e-3, atol=1e-5)


def test_a_policy_has_its_agents_modules_and_other_agents_start_from_it(tmp_path):
    run(tmp_path / "first", FORESEEING)
    assert load_policy(tmp_path / "first").agent.gain != 1
    run(tmp_path / "plain", f"init_from={tmp_path / 'first'}")
    assert run(tmp_path / "back", FORESEEING, f"init_from={tmp_path / 'plain'}")["updates"] == 25


@pytest.mark.parametrize("options", ["", "compile=false", "optimizer._target_=torch.optim.Adam"])
def test_after_a_reset_adam_takes_a_first_step_again(build, options):
    loop = build(TEXTBOOK, "optimizer.lr=0.01 optimizer.schedule.name=constant", options)
    advance(loop, 60)
    loop.learner.optimizer.reset()
    before = loop.network.head.linear.bias.clone()
    advance(loop, 64)
    assert (loop.network.head.linear.bias - before).abs().max().item() == pytest.approx(0.01, rel=1e-3)


def test_the_target_can_count_updates(build):
    loop, copied = build("agent.target_clock=updates agent.target_every=3 agent.updates=2"), []
    for step in range(24, 64, 4):
        advance(loop, step)
        copied += [loop.updates] * loop.learner.target.flat.equal(loop.learner.weights.flat)
    assert copied == [6, 12, 18]


@pytest.mark.parametrize(
    "options",
    [
        f"{FORESEEING} buffer=[prioritized,nstep] agent.target_clock=updates agent.target_every=3",
        f"{FORESEEING} {GOALS} buffer=her overlap=true {SAMPLER} {EXPLORER}",
        f"{SAMPLER} {EXPLORER} buffer=[recurrent,compressed] buffer.sequence.length=4 num_envs=2",
        f"{EXPLORER} exploration=param_noise optimizer._target_=torch.optim.RAdam env.id=Taxi-v4 env.action_mask=true",
        f"{EXPLORER} agent=pqn num_envs=2 buffer.n_step=4 optimizer._target_=torch.optim.Adafactor",
        f"{STAIRS} env.keep_info=[effort]",
    ],
)
def test_it_resumes_exactly(tmp_path, options):
    assert_resumes_exactly(tmp_path, options, 37)


def test_pytorchs_adam_trains_as_ours_does(build):
    loops = [
        build("compile=false optimizer.betas=[0.8,0.9]", own) for own in ("", "optimizer._target_=torch.optim.Adam")
    ]
    for loop in loops:
        advance(loop, 80)
    torch.testing.assert_close(*(loop.network.state_dict() for loop in loops))


@pytest.mark.parametrize("num_envs", [1, 3])
def test_the_shortcut_for_epsilon_acts_as_the_explorer_does(build, num_envs):
    loop = build(f"num_envs={num_envs} env.id=Taxi-v4 env.action_mask=true")
    quick = loop.collector.actor
    plain = Actor(
        quick.agent, quick.values, EpsilonGreedy(quick.explorer.epsilon), (num_envs, 6, 0), copy.deepcopy(quick.rng)
    )
    for step in range(60):
        assert quick.act(loop.pool.obs, step).tolist() == plain.act(loop.pool.obs, step).tolist()


def test_an_explorer_logs_and_is_told_of_keys_that_it_lacks(tmp_path, capsys):
    run(tmp_path, EXPLORER, "exploration.bonus=3")
    assert series(tmp_path, "taken")[-1] == (120, 120)
    assert "exploration.steps has no effect with own_parts.Counting" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (f"{FORESEEING} buffer=recurrent", r"Foreseeing\.lookahead .* buffer=recurrent"),
        (f"{SAMPLER} buffer=prioritized", "two samplers"),
        (f"{SAMPLER} agent=pqn", "nothing to draw from"),
        (f"{EXPLORER} agent=a2c", "cannot apply"),
        (f"{EXPLORER} exploration.bonsu=1", "Did you mean bonus"),
        ("exploration.bonus=1", "There is no key"),
        ("exploration._target_=own_parts.Ranked", r"must subclass dqn_runner\.extend\.Explorer"),
        ("optimizer._target_=torch.optim.SGD optimizer.nesterov=true", "cannot be built"),
    ],
)
def test_what_cannot_combine_is_refused_by_name(tmp_path, options, reason):
    with pytest.raises(InputError, match=reason):
        run(tmp_path / "run", options)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *(
            (f"agent._target_=own_parts.Faulty agent.fault={fault}", rf"own_parts\.Faulty.*{reason}")
            for fault, reason in {
                "horizon": "from 1 to buffer.n_step",
                "extras": "in one shape",
                "layer": "too late",
                "late": "made model during training",
                "window": "must set lookahead",
                "key": "Add 'cost' to env.keep_info",
            }.items()
        ),
        (f"{EXPLORER} exploration.wrong=[2]", r"Counting\.act gave \[2\]"),
        (f"{EXPLORER} exploration.bonus=much", r"Counting\.act raised"),
        (f"{SAMPLER} buffer.sampler.wrong=true", r"Ranked\.sample gave row"),
        ("optimizer._target_=torch.optim.LBFGS", r"LBFGS\.step raised"),
        ("env.keep_info=[cost]", r"info\['cost'\] is missing"),
    ],
)
def test_a_mistake_is_named_with_its_class(tmp_path, options, reason):
    with pytest.raises(RunnerError, match=reason):
        run(tmp_path, options)
