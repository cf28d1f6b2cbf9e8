"""`networks/scales.py`, in place on arrays."""

import numpy as np

from dqn_runner.system.compiling import exact_kernel, kernel

f32 = np.float32


@kernel
def to_values(outputs: np.ndarray, numbers: np.ndarray, degrees: np.ndarray) -> None:
    """`ValueScale.forward`. `degrees` has one for each of the outputs' last axis."""
    centre, unit, low, high, reach = numbers
    rows = outputs.reshape(-1, len(degrees))
    for i in range(len(rows)):
        for j in range(len(degrees)):
            if degrees[j]:
                z = rows[i, j]
                line = min(max(z, low), high)
                if line != z:
                    depth = (z - line) / line
                    curved = min(depth, np.log(max(reach / abs(line), f32(1))))
                    line *= np.exp(curved) * (f32(1) + (depth - curved))
                rows[i, j] = centre + unit * line


@kernel
def to_values_backward(values: np.ndarray, numbers: np.ndarray, degrees: np.ndarray, delta: np.ndarray) -> None:
    centre, unit, low, high, reach = numbers
    for b in range(len(delta)):
        for a in range(delta.shape[1]):
            for j, degree in enumerate(degrees):
                if degree == 2:
                    value = min(max((values[b, a, j] - centre) / unit, -reach), reach)
                    delta[b, a, j] /= unit * max(f32(1), value / low, value / high)


@exact_kernel
def standardise(
    stored: np.ndarray, mean: np.ndarray, rest: np.ndarray, gain: np.ndarray, curve: np.ndarray, x: np.ndarray
) -> None:
    """`StandardisedInput.forward`, from rows of one frame each."""
    knee, tail = curve
    for b in range(len(x)):
        for i in range(len(mean)):
            z = (np.float64(stored[b, i]) - mean[i] - rest[i]) * gain[i]
            x[b, i] = np.copysign(knee + tail * np.log1p(min((abs(z) - knee) / tail, 1e38)), z) if abs(z) > knee else z
