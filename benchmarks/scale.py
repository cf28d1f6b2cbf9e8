"""Speed and memory with a full replay. It is filled by adding the same real steps again and again."""

import time
from contextlib import ExitStack
from itertools import cycle, islice
from statistics import median
from typing import Any

import psutil

from benchmarks.contenders import Workload

CAPACITIES = 100_000, 1_000_000


def _trainer(workload: Workload, capacity: int, buffer: str, cleanup: ExitStack) -> tuple[Any, float]:
    """A trainer with a full replay, and the bytes that filling it took."""
    import numpy as np
    import torch

    from dqn_runner import build, machine
    from dqn_runner.config.compose import compose

    config = compose(
        [*workload.overrides(), f"buffer={buffer}", f"buffer.capacity={capacity}", "agent.learning_starts=0"]
    )
    pool, device = build.build_pool(config, 0, cleanup), torch.device("cpu")
    cleanup.enter_context(machine.configured(device, machine.pick_threads(config, pool.spec), False))
    trainer = build.build_trainer(config, 0, pool, device, cleanup)
    trainer.start()
    rng, played = np.random.default_rng(0), []
    while len(played) < 2000 or played[-1][1].episode is None:
        action = int(rng.integers(pool.spec.num_actions))
        played.append((action, pool.step([action])[0]))
    before = psutil.Process().memory_info().rss
    for action, step in islice(cycle(played), capacity):
        trainer.learner.memory.add(0, action, step)
    return trainer, psutil.Process().memory_info().rss - before


def measure(workload: Workload, rounds: int) -> str:
    from dqn_runner.runs.signals import Stop

    lines, steps = [f"\n{workload.title}, with a full replay: median steps/s"], workload.steps // 4
    for buffer in ("uniform", "[prioritized,nstep]"):
        with ExitStack() as cleanup:
            trainers = [_trainer(workload, capacity, buffer, cleanup)[0] for capacity in CAPACITIES]
            rates: list[list[float]] = [[] for _ in trainers]
            for _ in range(2 * rounds + 1):
                for trainer, measured in zip(trainers, rates, strict=True):
                    started = time.perf_counter()
                    trainer.advance(trainer.step + steps, Stop())
                    measured.append(steps / (time.perf_counter() - started))
            small, large = map(median, rates)
            lines.append(
                f"  buffer={buffer:20} {small:,.0f} at 100,000 steps, {large:,.0f} at a million ({large / small:.0%})"
            )
        del trainers, trainer
    return "\n".join(lines)


def memory(workload: Workload) -> str:
    lines = ["\nMemory taken by a million Breakout steps"]
    for buffer in ("compressed", "prioritized"):
        with ExitStack() as cleanup:
            lines.append(f"  buffer={buffer:20} {_trainer(workload, 1_000_000, buffer, cleanup)[1] / 1e9:.2f} GB")
    return "\n".join(lines)
