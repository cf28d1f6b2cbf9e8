import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dqn_runner.analysis import statistics

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
task = st.lists(st.integers(-8, 8).map(float), min_size=2, max_size=12).map(np.array)


@quick
@given(task)
def test_one_task_agrees_with_scipy(scores):
    assert statistics.iqm([scores]) == pytest.approx(stats.trim_mean(scores, 0.25))
    assert statistics.deviation([scores]) == pytest.approx(stats.tstd(scores))


@quick
@given(task, task)
def test_comparison_agrees_with_mann_whitney(a, b):
    expected = stats.mannwhitneyu(a, b, method="asymptotic")
    assert statistics.probability_higher([a], [b]) == pytest.approx(expected.statistic / (len(a) * len(b)))
    assert statistics.rank_test([a], [b]) == pytest.approx(np.nan_to_num(expected.pvalue, nan=1.0))


@pytest.mark.parametrize("shape", [(1, 20), (30, 5)])
def test_interval_agrees_with_scipys_stratified_bootstrap(shape):
    rng = np.random.default_rng(1)
    tasks = list(rng.exponential(size=shape) + 3 * rng.normal(size=(shape[0], 1)))

    def iqm(*samples, axis):
        return stats.trim_mean(np.concatenate(samples, axis=axis), 0.25, axis=axis)

    low, high = stats.bootstrap(tasks, iqm, method="percentile", random_state=rng).confidence_interval
    assert statistics.iqm_interval(tasks) == pytest.approx((low, high), abs=0.03 * (high - low))


def test_pooled_rank_test_is_near_a_permutation_test():
    rng = np.random.default_rng(0)
    first, second = rng.normal(0.7, 1, (4, 5)), rng.normal(0, 1, (4, 5))
    shuffled = rng.permuted(np.tile(np.hstack([first, second]), (5000, 1, 1)), axis=2)
    chances = (shuffled[:, :, :5, None] > shuffled[:, :, None, 5:]).mean(axis=(1, 2, 3))
    observed = statistics.probability_higher(list(first), list(second))
    expected = np.mean(abs(chances - 0.5) >= abs(observed - 0.5) - 1e-9)
    assert statistics.rank_test(list(first), list(second)) == pytest.approx(expected, abs=0.015)


def test_interval_does_not_depend_on_the_order_of_runs():
    scores = np.random.default_rng(0).normal(size=9)
    assert statistics.iqm_interval([scores]) == statistics.iqm_interval([scores[::-1]])


def test_a_task_with_more_seeds_weighs_no_more():
    few, many = np.array([1.0, 7.0]), np.array([0.0, 2, 3, 4, 9, 20])
    even = np.concatenate([np.repeat(few, 3), many])
    assert statistics.iqm([few, many]) == pytest.approx(stats.trim_mean(even, 0.25))
    assert statistics.mean([few, many]) == pytest.approx(even.mean())


@pytest.mark.parametrize(
    ("tasks", "first", "second", "enough"),
    [(1, 3, 3, False), (1, 4, 4, True), (1, 3, 5, True), (3, 2, 2, True), (1, 1, 99, False)],
)
def test_enough_seeds(tasks, first, second, enough):
    assert statistics.enough_seeds([np.zeros(first)] * tasks, [np.zeros(second)] * tasks) is enough
