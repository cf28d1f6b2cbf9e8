import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from dqn_runner.kernels.matmul import linear, matmul


@njit
def product(a, b, c, add):
    matmul(a, b, c, add)


@njit
def layer(x, matrix, y):
    linear(x, matrix, y)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.integers(1, 40), st.integers(1, 40), st.integers(1, 150), st.sampled_from(["set", "add", "transposed", "linear"])
)
def test_equals_numpy_and_writes_nothing_outside_the_result(rows, depth, columns, way):
    rng = np.random.default_rng(rows * depth * columns)
    a, b = (rng.integers(-9, 10, shape).astype(np.float32) for shape in ((rows, depth), (depth, columns)))
    memory = np.full(rows * columns + 200, 0.5, np.float32)

    result = memory[100:-100].reshape(rows, columns)
    if way == "linear":
        layer(a, b.T.copy(), result)
    else:
        product(np.asfortranarray(a) if way == "transposed" else a, b, result, way == "add")

    np.testing.assert_array_equal(result, a @ b + 0.5 * (way == "add"))  # small whole numbers sum exactly in any order
    assert (memory[:100] == 0.5).all()
    assert (memory[-100:] == 0.5).all()
