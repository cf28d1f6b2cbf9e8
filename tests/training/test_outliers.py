"""The defaults of `env=gym`, on rewards and readings that no single scale suits."""

import numpy as np
import pytest
import torch
from awkward_envs import Sorter, named
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.dressed import mistakes
from dqn_runner import load_policy, train
from dqn_runner.agents.c51 import project
from dqn_runner.learning.statistics import robust_moments
from dqn_runner.networks.scales import compress, expand
from dqn_runner.replay.batch import Batch


def learned(folder, steps, *typed):
    train([*f"env=gym total_steps={steps} eval.episodes=0 {' '.join(typed)}".split(), f"run_dir={folder}"], quiet=True)
    return load_policy(folder)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({"gold": 0.001}, ""),
        ({"fine": 20000}, ""),
        ({"fine": 400}, "agent=qr"),
        ({"glitch": 30}, ""),
        ({"zero": 1.7e9, "dtype": "float64"}, ""),
    ],
)
def test_each_parcel_goes_to_its_bay(tmp_path, arguments, options):
    typed = (f"env.kwargs.{key}={value}" for key, value in arguments.items())
    policy, env = learned(tmp_path, 10_000, named("Sorter"), options, *typed), Sorter(**arguments)
    values = np.array([policy.q_values(env.reading(kind)) for kind in range(3)])
    assert values.argmax(axis=1).tolist() == [0, 1, 2]
    np.testing.assert_allclose(values.max(axis=1), 1, atol=0.3)
    np.testing.assert_allclose(values[:, 3], -env.fine, rtol=0.2, atol=0.3)


@pytest.mark.slow
def test_two_rare_readings_stay_apart(tmp_path):
    policy = learned(tmp_path, 30_000, named("Siren"), "env.kwargs.length=150")
    assert [policy.act(np.float32([level])) for level in (7, 8)] == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "options", "means"), [("[1,3,-397,40]", "", [1, -7]), ("[30,200,0,4]", "agent=c51", [30, 150])]
)
def test_values_are_means(tmp_path, terms, options, means):
    policy = learned(tmp_path, 12_000, named("Wager"), f"env.kwargs.terms={terms}", options)
    values = policy.q_values(np.zeros(1, np.float32))
    assert values.argmax() == np.argmax(means)
    np.testing.assert_allclose(values, means, rtol=0.1, atol=4)


def test_returns_that_leave_a_typed_support_get_their_own_message(tmp_path, capsys):
    learned(tmp_path, 2000, named("Wager"), "env.kwargs.terms=[30,200,0,4] agent=c51 agent.v_min=0 agent.v_max=10")
    said = capsys.readouterr().err
    assert "Returns leave C51's support, from 0 to 10" in said
    assert "optimizer.lr" not in said


@pytest.mark.slow
@pytest.mark.parametrize("draw", [0, 1, 2])
def test_a_dressed_task(draw):
    assert mistakes(draw, ("total_steps=20000",)) == []


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e15, 1e15), st.floats(5, 500))
def test_the_curve_has_its_inverse_and_its_slope(value, knee):
    z = compress(torch.tensor(value, dtype=torch.float64), knee, knee)
    (back, slope), nudged = expand(z, -knee, knee), expand(z + 1e-6, -knee, knee)[0]
    assert back.item() == pytest.approx(value, rel=1e-5, abs=1e-9)
    assert slope.item() == pytest.approx((nudged - back).item() / 1e-6, rel=1e-3)


@settings(derandomize=True, deadline=None)
@given(st.floats(1e3, 1e30), st.integers(1, 50), st.floats(-1e9, 1e9))
def test_outliers_hardly_move_a_readings_scale(size, count, offset):
    sample = offset + np.random.default_rng(0).normal(size=(2000, 1))
    sample[:count] += size
    centre, scale = robust_moments(sample)
    assert (centre[0] - offset, scale[0]) == (pytest.approx(0, abs=0.2), pytest.approx(1, abs=0.2))


def test_a_wild_output_grows_only_in_a_line():
    values, _ = expand(torch.tensor([-1e4, -5 - 5 * np.log(200), 1e4]).float(), -5.0, 5.0, 1000.0)
    assert values.tolist() == pytest.approx([-2e6, -1000, 2e6], rel=0.01)


def test_uneven_atoms_keep_the_mean():
    shared = project(torch.tensor([[2.0, 55.0, 500.0]]), torch.tensor([[0.5, 0.3, 0.2]]), torch.tensor([0.0, 10, 100]))
    assert shared[0].tolist() == pytest.approx([0.4, 0.1 + 0.15, 0.15 + 0.2])


@pytest.mark.parametrize(("share", "follows"), [(0.1, False), (0.9, True)])
def test_a_late_kind_of_tiny_rewards_resets_the_scale_only_if_it_is_the_usual_one(build, share, follows):
    units, rng = build().learner.units, np.random.default_rng(0)
    for tiny in [0] * 3000 + [share] * 1000:
        returns = rng.uniform(-3, 3, 64) * np.where(rng.random(64) < tiny, 1e-7, 1)
        if units.observe(Batch({}, None, returns, np.full(64, 0.97), None)):
            units.apply()
    assert (units.unit < 1e-3, units.outsized) == (follows, follows)


@pytest.mark.parametrize(("offset", "centre"), [(0, 0), (-100, -1000)])
def test_two_rewards_that_happen_to_be_close_do_not_set_the_unit(build, offset, centre):
    units, rng = build().learner.units, np.random.default_rng(0)
    for _ in range(1000):
        returns = offset + rng.choice([-0.9, -0.5, 0.001, 0.002, 0.003, 0.6, 1.0], 64)
        if units.observe(Batch({}, None, returns, np.full(64, 0.9), None)):
            units.apply()
    assert 0.3 < units.unit < 1
    assert (units.centre, units.outsized) == (pytest.approx(centre, abs=10), False)
