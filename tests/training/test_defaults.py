"""What `env=gym` does by itself: units, cut returns, and how long it explores."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from run_tools import advance, compose, resume, run, series, settings

from benchmarks.dressed import Dressed
from dqn_runner import load_policy, train
from dqn_runner.errors import InputError
from dqn_runner.learning.explorers import Lingering
from dqn_runner.networks.encoders import Ngrams
from dqn_runner.storage.folder import RunFolder

STUCK = "env.id=toy_envs:Stuck-v0"


@pytest.mark.parametrize("options", ["", "compile=false optimizer=sgd", "agent=pqn num_envs=2 buffer.n_step=8"])
def test_units_change_nothing_but_the_units_of_the_values(tmp_path, options):
    """Powers of two scale a float without rounding it."""
    found = []
    for pay, unit in [(1, 1), (2**20, 2**-10), (2**-14, 2**17)]:
        run(folder := tmp_path / str(pay), STUCK, f"env.kwargs.pay={pay} env.kwargs.unit={unit}", options)
        values = load_policy(folder).q_values(np.array([1, 0.5], np.float32) * unit) / pay
        found.append([*values, series(folder, "q_mean")[-1][1] / pay, series(folder, "loss")[-1][1] / pay**2])
    np.testing.assert_allclose(found[1:], found[:1] * 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "n_step", "cut"),
    [("", 3, True), ("buffer.n_step=2", 2, False), ("buffer=nstep", 3, False), ("buffer=recurrent", 1, False)],
)
def test_returns_are_cut_only_where_nothing_was_asked_of_them(options, n_step, cut):
    buffer = compose(options).buffer
    assert (buffer.n_step, buffer.cut) == (n_step, cut)


def test_a_cut_return_stops_before_each_random_action(build):
    loop = build(
        "agent.gamma=0.5 exploration.start=0.5 exploration.end=0.5 buffer.capacity=200 env.max_episode_steps=6"
    )
    actor, replay, random_rows = loop.collector.actor, loop.learner.memory, set()
    for step in range(120):
        advance(loop, step + 1)
        random_rows |= {step + step // 6} if actor.random[0] else set()
    batch, keys = replay.sample(200, 0)
    for row, value, discount in zip(keys.rows, batch.returns, batch.discounts, strict=True):
        steps = next(m for m in (1, 2, 3) if m == 3 or row + m in random_rows or (row + m) % 7 == 6)
        assert (value, discount) == (2 - 2 * 0.5**steps, 0.5**steps)
    assert set(batch.returns) == {1, 1.5, 1.75}


@pytest.mark.parametrize(
    ("typed", "had"),
    [
        ("", (True, True, True, None)),
        ("network.rescale=true agent.squash=true", (False, True, False, None)),
        ("network._target_=own_classes.Regularised network.width=6 network.dueling=auto", (False, True, True, None)),
        ("env.id=FrozenLake-v1 buffer=recurrent buffer.sequence.length=4", (False, True, True, "lstm")),
        ("agent._target_=own_parts.Doubling", (True, True, True, None)),
    ],
)
def test_the_saved_config_says_what_the_run_had(tmp_path, typed, had):
    run(tmp_path, typed)
    assert resume(tmp_path, *settings(typed, "total_steps=130"))["steps"] == 130
    network = RunFolder(tmp_path).read_config().network
    assert (network.normalize, network.dueling, network.scale_values, network.core) == had


def test_ngrams_tell_words_and_their_order_apart_and_ignore_padding():
    features = Ngrams()(torch.tensor([[5000, 9000, 0], [9000, 5000, 0], [5000, 0, 0], [0, 0, 0]]))
    assert features.sum(dim=1).tolist() == [5, 5, 2, 0]
    assert not torch.equal(features[0], features[1])


def test_a_fraction_becomes_steps_once(tmp_path):
    typed = ["env=gym", "env.id=CartPole-v1", "exploration.fraction=0.25", "eval.episodes=0", "agent.learning_starts=9"]
    train([*typed, "total_steps=80", f"run_dir={tmp_path}"], quiet=True)
    resume(tmp_path, *typed, "total_steps=160")
    assert RunFolder(tmp_path).read_config().exploration.steps == 20
    with pytest.raises(InputError, match="Keep one"):
        compose("exploration.fraction=0.5")


@pytest.mark.parametrize(("steps", "warned"), [(120, False), (1200, True)])
def test_an_epsilon_that_will_not_have_fallen_gets_a_warning(tmp_path, capsys, steps, warned):
    run(tmp_path, f"exploration.steps={steps}")
    assert ("Epsilon will still be 0.90" in capsys.readouterr().err) == warned


@pytest.mark.parametrize(
    ("typed", "falls_over"),
    [
        ("env.id=CartPole-v1", 8_000),
        ("env.id=FrozenLake-v1", 50_000),
        ("env.id=MiniGrid-Empty-5x5-v0", 50_000),
        ("env.id=FrozenLake-v1 exploration.steps=20000", 20_000),
        ("env.id=FrozenLake-v1 exploration.finite_steps=400", 400),
        ("env.id=FrozenLake-v1 exploration.fraction=1", 200),
        ("env.id=FrozenLake-v1 exploration=piecewise", 8_000),
    ],
)
def test_epsilon_falls_for_longer_among_categories_unless_told_otherwise(tmp_path, typed, falls_over):
    common = "env=gym total_steps=200 log_every=100 eval.episodes=0 exploration.end=0"
    train([*f"{common} {typed}".split(), f"run_dir={tmp_path}"], quiet=True)
    assert series(tmp_path, "epsilon")[0] == (100, pytest.approx(1 - 100 / falls_over))
    resume(tmp_path, "total_steps=300", "exploration.steps=600")
    assert series(tmp_path, "epsilon")[-1] == (300, pytest.approx(0.5))


def test_a_typed_cut_is_obeyed():
    typed = ["", "buffer.cut=false", "buffer.n_step=2", "buffer.n_step=2 buffer.cut=true"]
    assert [compose(each).buffer.cut for each in typed] == [True, False, False, True]


@pytest.mark.parametrize(
    ("draw", "typed", "lingers"),
    [
        (1, "", True),
        (1, "num_envs=4 buffer.n_step=1", True),
        (1, "buffer=nstep", False),
        (1, "exploration.steps=100", False),
        (22, "", True),  # each step pays about 980
        (48, "", False),  # neither
    ],
)
def test_epsilon_stays_high_beside_large_rewards_in_short_episodes(tmp_path, draw, typed, lingers):
    common = "total_steps=800 log_every=4 eval.episodes=0 agent.learning_starts=200 threads=1 exploration.end=0"
    options = [*f"{common} exploration.auto_steps=100 {typed}".split(), f"run_dir={tmp_path}"]
    train(options, env=partial(Dressed, draw), quiet=True)
    train([f"resume={tmp_path}", "total_steps=804"], env=partial(Dressed, draw), quiet=True)
    expected = [(step, pytest.approx(lingers * 0.5 * (1 - step / 100_000))) for step in (800, 804)]
    assert series(tmp_path, "epsilon")[-2:] == expected


@pytest.mark.parametrize(
    ("lengths", "epsilon"), [([32] * 20, 0.5), ([1, *[9] * 19], 0.5), ([33] * 20, 0.1), ([5, 9] * 10, 0.1), ([9], 0.1)]
)
def test_episodes_must_be_short_and_of_one_length_for_that(lengths, epsilon):
    explorer = Lingering(lambda _: 0.1, lambda _: 0.5)
    explorer.units = SimpleNamespace(is_strained=True)
    for length in lengths:
        explorer.end_episode(length)
    assert explorer.metrics(0) == {"epsilon": epsilon}
