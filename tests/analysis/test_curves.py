import numpy as np
import pytest

from dqn_runner.analysis.curves import average
from dqn_runner.analysis.logs import Series, read_series


def series(steps, values):
    return Series(np.array(steps, dtype=float), np.array(values, dtype=float))


def test_a_short_run_is_not_extended():
    curve = average([series([10, 20, 30], [1, 2, 3]), series([10, 20], [3, 6])])
    assert curve.mean.tolist() == [2, 4, 3]
    assert curve.error == pytest.approx([1, 2, np.nan], nan_ok=True)
    assert curve.complete.tolist() == [True, True, False]


def test_runs_evaluated_at_different_steps_are_interpolated_by_step():
    curve = average([series([0, 100], [0, 100]), series([0, 10, 100], [0, 10, 100])])
    assert curve.mean.tolist() == curve.steps.tolist() == [0, 10, 100]


def test_a_run_with_many_episodes_weighs_no_more():
    dense, sparse = np.arange(1, 10_001), np.arange(100, 10_001, 100)
    curve = average([series(dense, dense % 2), series(sparse, np.full(100, 2.5))])
    assert curve.mean == pytest.approx(np.full(100, 1.5))


@pytest.mark.parametrize(
    "line",
    [
        '{"step": 3, "x": NaN}',
        '{"step": 3, "x": null}',
        '{"step": 3, "x": [1]}',
        '{"x": 1}',
        '"x"',
        '{"step": 3, "x": 1',
    ],
)
def test_unusable_lines_are_passed_over(tmp_path, line):
    (tmp_path / "metrics.jsonl").write_text(f'{{"step": 2, "x": 5}}\n{line}\n{{"x": true, "step": 1}}\n')
    assert np.array(read_series(tmp_path, "x")).tolist() == [[1, 2], [1, 5]]
