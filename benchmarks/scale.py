"""What replay options cost when full. A replay is filled by adding the same real steps again and again."""

import time
from contextlib import ExitStack
from itertools import cycle, islice
from statistics import median
from typing import Any

import psutil

from benchmarks.workloads import Workload

SMALL, LARGE, BOTH = 100_000, 1_000_000, "[prioritized,nstep]"


def _trainer(workload: Workload, capacity: int, buffer: str, cleanup: ExitStack) -> tuple[Any, float]:
    """A trainer with a full replay, and the bytes that filling it took."""
    import numpy as np
    import torch

    from dqn_runner import build
    from dqn_runner.envs.timesteps import TimeSteps
    from dqn_runner.learning.device import configured, pick_threads
    from dqn_runner.run.configure import compose

    config = compose(
        [*workload.overrides(), f"buffer={buffer}", f"buffer.capacity={capacity}", "agent.learning_starts=0"]
    )
    pool, device = build.build_pool(config, 0, cleanup), torch.device("cpu")
    cleanup.enter_context(configured(device, pick_threads(config, pool.spec, device), False))
    trainer = build.build_loop(config, 0, pool, device, cleanup)
    trainer.start()
    rng, played = np.random.default_rng(0), []
    while len(played) < 2000 or not pool.steps.episodes:
        steps = pool.step([rng.integers(pool.spec.num_actions)])
        played.append(TimeSteps(pool.spec, 1, bytearray(steps.events.base)))
    recorders, before = list(map(trainer.learner.memory.recorder, played)), psutil.Process().memory_info().rss
    for record in islice(cycle(recorders), capacity):
        record()
    return trainer, psutil.Process().memory_info().rss - before


def measure(workload: Workload, rounds: int) -> str:
    """All replays take short turns in one process, so that the machine's drift hits each alike."""
    from dqn_runner.system.signals import Stop

    largest = "compressed" if workload.env == "breakout" else "uniform"
    cases = [("uniform", SMALL), (BOTH, SMALL), (BOTH, LARGE), (largest, LARGE)]
    steps, seconds = workload.steps // 16, [[] for _ in cases]
    with ExitStack() as cleanup:
        filled = [_trainer(workload, capacity, buffer, cleanup) for buffer, capacity in cases]
        for _ in range(7 * rounds):
            for (trainer, _), measured in zip(filled, seconds, strict=True):
                started = time.perf_counter()
                trainer.advance(trainer.step + steps, Stop())
                measured.append(time.perf_counter() - started)
    lines = [f"\n{workload.env}, with a full replay: median steps/s, its share of the first row's, memory"]
    for (buffer, capacity), (_, memory), measured in zip(cases, filled, seconds, strict=True):
        share = median(first / own for first, own in zip(seconds[0], measured, strict=True))
        figures = f"{steps / median(measured):8,.0f} {share:7.1%} {memory / 1e6:8,.0f} MB"
        lines.append(f"  buffer={buffer:20} {capacity:9,} steps {figures}")
    return "\n".join(lines)
