"""Values that follow the step. None depends on `total_steps`, so a run can be extended."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence

import numpy as np

from dqn_runner.config.schema import ExplorationConfig, OptimizerConfig

Schedule = Callable[[int], float]


def crossed(before: int, after: int, every: int) -> int:
    """How many multiples of `every` are in (before, after]. A modulo test would miss them with several envs."""
    return after // every - before // every if every and after > before else 0


def piecewise(points: Sequence[tuple[int, float]]) -> Schedule:
    steps, values = [step for step, _ in points], [value for _, value in points]

    def value(step: int) -> float:
        if step >= steps[-1]:
            return values[-1]
        i = bisect_right(steps, step)
        if i == 0:
            return values[0]
        return values[i - 1] + (values[i] - values[i - 1]) * (step - steps[i - 1]) / (steps[i] - steps[i - 1])

    return value


def epsilon_schedule(config: ExplorationConfig, finite: bool = False) -> Schedule:
    """`finite` is the env's `Spec.is_finite`. Of a ladder, this is the first env's."""
    start, end = config.start, config.end
    steps = config.finite_steps if finite and config.finite_steps is not None else config.steps
    if config.name == "piecewise":
        return piecewise(config.points)
    if config.name == "exponential":
        return lambda step: end if step >= steps else start * (end / start) ** (step / steps)
    if config.name == "ladder":
        return lambda step: start
    if config.name in ("constant", "noisy"):
        return piecewise([(0, end if config.name == "constant" else 0.0)])
    return piecewise([(0, start), (steps, end)])


def ladder(config: ExplorationConfig, num_envs: int) -> np.ndarray:
    """Each env's epsilon: start^(1 + spread·i/(N − 1))."""
    return config.start ** (1 + config.spread * np.linspace(0, 1, num_envs))


def learning_rate_schedule(config: OptimizerConfig) -> Schedule:
    start, schedule = config.lr, config.schedule
    end, hold, steps = start * schedule.final, schedule.hold, schedule.steps
    if schedule.name == "constant" or not steps:
        return lambda step: start
    if schedule.name == "cosine":
        angle = piecewise([(hold, 0.0), (hold + steps, math.pi)])
        return lambda step: end + (start - end) * (1 + math.cos(angle(step))) / 2
    return piecewise([(hold, start), (hold + steps, end)])
