"""The built-in agents' losses, each with its gradient at the network's outputs worked out by hand.

Each returns the mean loss and the taken actions' mean value, and fills `errors` and that gradient, `delta`, which comes
as zeros. Kernels fill arrays, as returning one costs more than these loops do.
"""

import numpy as np

from dqn_runner.kernels.vectors import LANES, exp, largest, load, maximum, minimum, splat, store, total
from dqn_runner.system.compiling import helper, kernel

Result = tuple[float, float]
_EPSILON = 1e-3  # of `squash`


@helper
def _squash(x: float, squashes: bool) -> float:
    return np.copysign(np.sqrt(abs(x) + 1) - 1, x) + _EPSILON * x if squashes else x


@helper
def _unsquash(x: np.float32, squashes: bool) -> float:
    if not squashes:
        return np.float64(x)
    shifted = abs(x) + 1 + _EPSILON
    return np.copysign((2 * shifted / (np.sqrt(1 + 4 * _EPSILON * shifted) + 1)) ** 2 - 1, x)


@kernel
def unsquashed(outputs: np.ndarray, q: np.ndarray) -> None:
    for b in range(len(q)):
        for a in range(q.shape[1]):
            q[b, a] = _unsquash(outputs[b, a, 0], np.bool_(True))


@helper
def _best(q: np.ndarray, mask: np.ndarray, b: int) -> int:
    """An empty mask allows every action."""
    best = -1
    for a in range(q.shape[1]):
        if (len(mask) == 0 or mask[b, 0, a]) and (best < 0 or q[b, a] > q[b, best]):
            best = a
    return max(best, 0)


@kernel
def best_actions(q: np.ndarray, mask: np.ndarray, actions: np.ndarray) -> None:
    for b in range(len(actions)):
        actions[b] = _best(q, mask, b)


@kernel
def greedy_targets(
    q_next: np.ndarray,
    choice: np.ndarray,
    mask: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    targets: np.ndarray,
) -> None:
    """`DQN.target`, before squashing."""
    for b in range(len(returns)):
        targets[b] = returns[b] + discounts[b] * q_next[b, _best(choice, mask, b)]


@helper
def _soft_value(q: np.ndarray, mask: np.ndarray, b: int, temperature: float) -> float:
    top, mass = q[b, _best(q, mask, b)], np.float32(0)
    for a in range(q.shape[1]):
        if len(mask) == 0 or mask[b, 0, a]:
            mass += np.exp(np.float32(max((q[b, a] - top) / temperature, -60)))
    return top + temperature * np.log(mass)


@kernel
def munchausen_targets(
    q: np.ndarray,
    mask: np.ndarray,
    q_next: np.ndarray,
    next_mask: np.ndarray,
    actions: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    temperature: float,
    alpha: float,
    clip: float,
    targets: np.ndarray,
) -> None:
    """`Munchausen.target`, before squashing."""
    for b in range(len(q)):
        bonus = alpha * min(max(q[b, actions[b]] - _soft_value(q, mask, b, temperature), clip), 0)
        targets[b] = returns[b] + bonus + discounts[b] * _soft_value(q_next, next_mask, b, temperature)


@kernel
def regression(
    errors: np.ndarray,
    delta: np.ndarray,
    outputs: np.ndarray,
    actions: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    huber: bool,
    squashes: bool,
) -> Result:
    """`DQN.loss`"""
    batch, loss, value = len(actions), 0.0, 0.0
    for b in range(batch):
        q = outputs[b, actions[b], 0]
        error = errors[b] = _squash(np.float64(targets[b]), squashes) - q
        slope = (np.copysign(1.0, error) if abs(error) > 1 else error) if huber else 2 * error
        loss += weights[b] * (slope * (error - slope / 2) if huber else error * error)
        value += _unsquash(q, squashes)
        delta[b, actions[b], 0] = -weights[b] * slope / batch
    return loss / batch, value / batch


@kernel
def conservative(
    errors: np.ndarray,
    delta: np.ndarray,
    outputs: np.ndarray,
    actions: np.ndarray,
    weights: np.ndarray,
    targets: np.ndarray,
    huber: bool,
    squash: bool,
    mask: np.ndarray,
    alpha: float,
    scale: float,
) -> Result:
    """`CQL.loss`. A scale of 0 is `auto`."""
    loss, value = regression(errors, delta, outputs, actions, weights, targets, huber, squash)
    (batch, count), q = outputs.shape[:2], outputs[:, :, 0]
    scale = scale or max(np.abs(errors).mean(), 1e-18)
    for b in range(batch):
        top, mass, share = q[b, _best(q, mask, b)], 0.0, alpha * scale * weights[b] / batch
        for a in range(count):
            if len(mask) == 0 or mask[b, 0, a]:
                mass += np.exp(max((q[b, a] - top) / scale, -60))
        loss += share * (top - q[b, actions[b]] + scale * np.log(mass))
        for a in range(count):
            if len(mask) == 0 or mask[b, 0, a]:
                delta[b, a, 0] += share * np.exp(max((q[b, a] - top) / scale, -60)) / mass
        delta[b, actions[b], 0] -= share
    return loss, value


@helper
def _softmax(logits: np.ndarray, at: int, atoms: np.ndarray, result: np.ndarray) -> tuple[float, float, float]:
    """Sets `result` to exp(logit − top) for the row at a place. Returns top, their sum, and the mean of the atoms."""
    count, tops, masses, moments = len(atoms), splat(-np.inf), splat(0), splat(0)
    for j in range(0, count, LANES):
        tops = maximum(load(logits, at + j, count - j, -np.inf), tops)
    top = largest(tops)
    for j in range(0, count, LANES):
        mass = exp(load(logits, at + j, count - j, -np.inf) - top)
        store(result, j, count - j, mass)
        masses += mass
        moments += mass * load(atoms, j, count - j)
    return top, total(masses), total(moments) / total(masses)


@kernel
def expectations(outputs: np.ndarray, atoms: np.ndarray, q: np.ndarray) -> None:
    """`C51.q_values`"""
    scratch = np.empty(len(atoms), np.float32)
    for b in range(len(q)):
        for a in range(q.shape[1]):
            q[b, a] = _softmax(outputs, (b * q.shape[1] + a) * len(atoms), atoms, scratch)[2]


@kernel
def cross_entropy(
    errors: np.ndarray,
    delta: np.ndarray,
    outputs: np.ndarray,
    actions: np.ndarray,
    weights: np.ndarray,
    next_outputs: np.ndarray,
    choice: np.ndarray,
    mask: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    atoms: np.ndarray,
) -> Result:
    """`C51.loss`"""
    (batch, rows, count), f32 = outputs.shape, np.float32
    loss = value = 0.0
    masses, target = np.empty(count, f32), np.empty(count, f32)
    densities = f32(1) / np.maximum(atoms[1:] - atoms[:-1], f32(1e-30))
    for b in range(batch):
        share = f32(1) / _softmax(next_outputs, (b * rows + _best(choice, mask, b)) * count, atoms, masses)[1]
        for j in range(0, count, LANES):
            store(target, j, count - j, splat(0))
        below = 0
        for j in range(count):
            moved = returns[b] + discounts[b] * atoms[j]
            while below < count - 2 and atoms[below + 1] < moved:
                below += 1
            while below > 0 and atoms[below] >= moved:  # a negative discount mirrors the atoms
                below -= 1
            upward = masses[j] * min(max((moved - atoms[below]) * densities[below], f32(0)), f32(1))
            target[below] += masses[j] - upward
            target[below + 1] += upward
        at, entropy = (b * rows + actions[b]) * count, splat(0)
        top, mass, mean = _softmax(outputs, at, atoms, masses)
        for j in range(0, count, LANES):
            wanted = load(target, j, count - j) * share
            entropy += wanted * (top - load(outputs, at + j, count - j))
            store(delta, at + j, count - j, (load(masses, j, count - j) * (1 / mass) - wanted) * (weights[b] / batch))
        errors[b] = total(entropy) + np.log(mass)
        loss += weights[b] * errors[b]
        value += mean
    return loss / batch, value / batch


@kernel
def means(outputs: np.ndarray, q: np.ndarray) -> None:
    """`QR.q_values`"""
    count = outputs.shape[2]
    for b in range(len(q)):
        for a in range(q.shape[1]):
            sums = splat(0)
            for j in range(0, count, LANES):
                sums += load(outputs, (b * q.shape[1] + a) * count + j, count - j)
            q[b, a] = total(sums) / count


@kernel
def quantile_huber(
    errors: np.ndarray,
    delta: np.ndarray,
    outputs: np.ndarray,
    actions: np.ndarray,
    weights: np.ndarray,
    next_outputs: np.ndarray,
    choice: np.ndarray,
    mask: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    levels: np.ndarray,
    kappa: float,
) -> Result:
    """`QR.loss`. Huber(u)/κ is s·(u − κs/2), where its slope s is u/κ within ±1."""
    batch, rows, count = outputs.shape
    loss = value = 0.0
    for b in range(batch):
        best, at, losses, values = _best(choice, mask, b), (b * rows + actions[b]) * count, splat(0), splat(0)
        for i in range(0, count, LANES):
            quantiles = load(outputs, at + i, count - i)
            rises = falls = above = below = splat(0)
            for j in range(count):
                u = (returns[b] + discounts[b] * next_outputs[b, best, j]) - quantiles
                slope = u * (1 / kappa)
                up, down = minimum(maximum(slope, 0), 1), maximum(minimum(slope, 0), -1)
                rises += up
                falls += down
                above += up * (u - up * (kappa / 2))
                below += down * (u - down * (kappa / 2))
            level, rest = load(levels, i, count - i), 1 - load(levels, i, count - i, 1)
            losses += level * above + rest * below
            values += quantiles
            store(delta, at + i, count - i, (level * rises + rest * falls) * (-weights[b] / (batch * count)))
        errors[b] = total(losses) / count
        loss += weights[b] * errors[b]
        value += total(values) / count
    return loss / batch, value / batch


@kernel
def weighted_means(
    losses: np.ndarray, weights: np.ndarray, q: np.ndarray, actions: np.ndarray, shares: np.ndarray
) -> Result:
    """For a loss in PyTorch. Fills `shares` with the gradient at each step's loss."""
    loss = value = 0.0
    for b in range(len(actions)):
        shares[b] = weights[b] / len(actions)
        loss += shares[b] * losses[b]
        value += q[b, actions[b]]
    return loss, value / len(actions)
