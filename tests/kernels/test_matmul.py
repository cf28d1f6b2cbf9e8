import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dqn_runner.kernels.matmul import matmul


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.integers(1, 19), st.integers(1, 40), st.integers(1, 150), st.booleans())
def test_equals_numpy_and_writes_nothing_outside_the_result(rows, depth, columns, transposed):
    rng = np.random.default_rng(rows * depth * columns)
    a, b = (rng.integers(-9, 10, shape).astype(np.float32) for shape in ((rows, depth), (depth, columns)))
    memory = np.full(rows * columns + 200, 0.5, np.float32)

    result = matmul(np.asfortranarray(a) if transposed else a, b, memory[100:-100].reshape(rows, columns))

    np.testing.assert_array_equal(result, a @ b)  # small whole numbers sum exactly in any order
    assert (memory[:100] == 0.5).all()
    assert (memory[-100:] == 0.5).all()
