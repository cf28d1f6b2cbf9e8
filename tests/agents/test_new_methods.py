"""IQN, Munchausen and PQN against their worked values and plain loops."""

import ast
import importlib
import math
import re
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from run_tools import TEXTBOOK, advance, assert_resumes_exactly, compose, run, series

from dqn_runner import extend, load_policy
from dqn_runner.config import builtin
from dqn_runner.extend import IQN, PQN, Munchausen, Transitions
from dqn_runner.learning.methods import builtin_class

NEW = {"iqn": "IQN", "munchausen": "Munchausen", "pqn": "PQN"}
SMALL = {
    "iqn": "agent.quantiles=4 agent.samples=5 agent.width=4",
    "munchausen": "",
    "pqn": "num_envs=2 buffer.n_step=7",
}


def make(kind, *overrides):
    return kind(compose(f"agent={kind.__name__.lower()}", *overrides).agent)


def tensor(*values):
    return torch.tensor(values, dtype=torch.float32)


def test_iqn_by_hand():
    outputs = tensor([[9, 9, 0.25, 0.75], [0, 2, 0.25, 0.75]])
    following = tensor([[0.5, 3, 0.1, 0.2], [7, 7, 0.1, 0.2]])
    choice = following.flip(1)
    batch = Transitions(outputs, torch.tensor([1]), tensor(0), tensor(1), following, choice)
    assert make(IQN, "agent.quantiles=2").loss(batch)[0].item() == 0.640625


def test_iqns_head_is_its_formula_and_draws_levels_only_in_training():
    agent = make(IQN, "agent.quantiles=3 agent.cosines=5")
    head, features = agent.build_head(4, 2), torch.randn(6, 4)
    quantiles, levels = head(features).chunk(2, dim=2)
    assert len(levels.unique()) == 18
    for b, i in ((0, 0), (5, 2)):
        cosines = tensor(*(math.cos(math.pi * k * levels[b, 0, i].item()) for k in range(1, 6)))
        torch.testing.assert_close(quantiles[b, :, i], head.dense(features[b] * head.embedding(cosines).relu()))
    assert head.eval()(features)[3, 1, 3:].tolist() == pytest.approx([1 / 6, 3 / 6, 5 / 6])


def test_iqn_learns_a_rewards_quantiles(tmp_path):
    """Gamble's risky action pays -6 one time in five, and otherwise 4."""
    options = "env=gamble env.id=dqn_runner/Gamble-v0 agent=iqn agent.quantiles=10 agent.cosines=16 agent.kappa=0.01"
    budget = "total_steps=1500 buffer.capacity=4000 agent.batch_size=32 agent.train_every=3 exploration.end=1"
    run(tmp_path, options, budget, "eval.episodes=0 checkpoint.every=0 network.hidden=[16]")
    policy = load_policy(tmp_path)
    obs = {name: torch.ones_like(torch.from_numpy(x)) for name, x in policy.spec.blank(1).items()}
    safe, risky = policy.network(obs)[0][0, :, :10].tolist()
    assert safe == pytest.approx([1] * 10, abs=0.5)
    assert [risky[0], *risky[4:]] == pytest.approx([-6, 4, 4, 4, 4, 4, 4], abs=1.5)


@pytest.mark.parametrize(
    ("now", "mask", "next_mask", "discount", "expected"),
    [
        ((1, 1.03), None, None, 0.99, 2.96513),
        ((1, 1.03), None, None, 0, 2.96513 - 0.99 * (2 + 0.03 * math.log(2))),  # the bonus stays at an end
        ((1, 9), None, None, 0, 1 - 0.9),
        ((1, 9), [True, False], [False, True], 0.99, 1 + 0.99 * 2),
    ],
)
def test_munchausen_by_hand(now, mask, next_mask, discount, expected):
    masks = (each and torch.tensor([each]) for each in (mask, next_mask))
    zeros, following = torch.zeros(1, 2, 1), torch.full((1, 2, 1), 2.0)
    steps = torch.tensor([0]), tensor(1), tensor(discount)
    batch = Transitions(zeros, *steps, following, None, *masks, target_outputs=tensor(now)[..., None])
    assert make(Munchausen).loss(batch)[1].item() == pytest.approx(expected, abs=1e-5)


def lambda_returns(rewards, discounts, values, continues, lam):
    outputs = torch.stack([tensor(*values), tensor(*values) + 100], dim=1)[..., None]
    allowed = torch.tensor([[True, False]] * len(values))
    steps = Transitions(None, None, tensor(*rewards), tensor(*discounts), outputs, None, None, allowed)
    return make(PQN, f"agent.lam={lam}").rollout_returns(steps, torch.tensor(continues)[:, None])[:, 0].tolist()


def test_pqn_by_hand():
    rewards, values = (1, 0, 2), (3, 4, 5)
    assert lambda_returns(rewards, [0.9] * 3, values, [True, True, False], 0.5) == pytest.approx([4.47625, 4.725, 6.5])
    assert lambda_returns(rewards, [0.9, 0, 0.9], values, [True, False, False], 0.5) == pytest.approx([2.35, 0, 6.5])
    assert lambda_returns(rewards, [0.9] * 3, values, [True, False, False], 0.5) == pytest.approx([3.97, 3.6, 6.5])


@settings(max_examples=10, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(-3, 3), st.integers(-9, 9)), min_size=1, max_size=6), st.sampled_from([0, 0.3, 1])
)
def test_pqns_returns_are_the_weighted_mean_of_the_n_step_ones(steps, lam):
    (rewards, values), count = zip(*steps, strict=True), len(steps)
    n_step = [sum(0.9**k * rewards[k] for k in range(n)) + 0.9**n * values[n - 1] for n in range(1, count + 1)]
    expected = (1 - lam) * sum(lam**i * each for i, each in enumerate(n_step[:-1])) + lam ** (count - 1) * n_step[-1]
    found = lambda_returns(rewards, [0.9] * count, values, [True] * (count - 1) + [False], lam)
    assert found[0] == pytest.approx(expected, abs=1e-4)


def test_pqn_sees_each_step_once_an_epoch_with_targets_from_before_any_update(build, monkeypatch):
    options = "agent=pqn num_envs=3 buffer.n_step=5 agent.epochs=2 agent.minibatches=4 agent.lam=0 agent.gamma=0.5"
    seen, loss = [], PQN.loss
    monkeypatch.setattr(PQN, "loss", lambda self, batch: seen.append(batch) or loss(self, batch))  # so, no kernel
    trainer = build(TEXTBOOK, options, "env.max_episode_steps=3 optimizer.lr=0.1")
    before = {name: value.clone() for name, value in trainer.network.state_dict().items()}
    advance(trainer, 15)
    assert (trainer.updates, trainer.learner.target) == (8, None)
    epochs = [[tuple(row) for batch in half for row in batch.obs.tolist()] for half in (seen[:4], seen[4:])]
    assert epochs[0] != epochs[1]
    assert len(epochs[0]) == len(set(epochs[0])) == len(set(epochs[0]) & set(epochs[1])) == 15
    trainer.network.load_state_dict(before)
    for batch in seen:
        torch.testing.assert_close(batch.returns, 1 + 0.5 * trainer.network.on_inputs(batch.next_obs).amax(dim=(1, 2)))


@pytest.mark.parametrize("exploration", ["linear", "noisy", "param_noise"])
@pytest.mark.parametrize("name", NEW)
def test_it_resumes_exactly(tmp_path, name, exploration):
    options = f"agent={name} {SMALL[name]} exploration={exploration}"
    assert_resumes_exactly(tmp_path, options, stop_at=31)


@pytest.mark.parametrize("name", NEW)
def test_a_user_could_have_written_it(tmp_path, monkeypatch, name):
    """Its file, with every import from the package turned to `extend`, and its YAML, give the same run."""
    source = Path(importlib.import_module(f"dqn_runner.agents.{name}").__file__).read_text()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dqn_runner"):
            assert {alias.name for alias in node.names} <= set(extend.__all__)
    (tmp_path / f"outside_{name}.py").write_text(re.sub(r"from dqn_runner\S+", "from dqn_runner.extend", source))
    monkeypatch.syspath_prepend(tmp_path)
    common = f"agent={name} {SMALL[name]} compile=false network.dueling=true"
    run(tmp_path / "inside", common)
    run(tmp_path / "outside", common, f"agent._target_=outside_{name}.{NEW[name]}")
    assert series(tmp_path / "outside", "loss") == series(tmp_path / "inside", "loss") != []


@pytest.mark.parametrize("option", builtin.options("agent"))
def test_an_agents_yaml_has_the_keys_that_its_class_declares(option):
    kind = builtin_class(option)
    own = kind.Settings.model_fields.keys() - extend.Agent.Settings.model_fields.keys() - set(kind.unused_keys)
    assert own == builtin.declared("agent", option).keys() - {"name", "tuned"}
