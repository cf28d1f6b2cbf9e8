"""The CPU time that the learner's process spends on each Breakout step, with 64 envs in workers and no updates.

    python -m benchmarks.host [FOLDER_OF_AN_EARLIER_RELEASE]

Every action is random, so no network runs. It prints microseconds a step while the replay fills, when the system has to
find memory for each frame, and once it is full; and then steps a second.
"""

import json
import sys
import time
from contextlib import ExitStack

CAPACITY, WARM_UP = 25_600, 640
SETTINGS = f"""
env=breakout num_envs=64 env.parallel=true device=cpu buffer.capacity={CAPACITY} agent.learning_starts=1000000
exploration.end=1
"""


def measure() -> tuple[float, float, float]:
    from dqn_runner import build
    from dqn_runner.learning.device import configured
    from dqn_runner.run.configure import compose
    from dqn_runner.system.signals import Stop

    config, costs = compose(SETTINGS.split()), []
    with ExitStack() as cleanup:
        cleanup.enter_context(configured(build.CPU, 1, False))
        loop = build.build_loop(config, 0, build.build_pool(config, 0, cleanup), build.CPU, cleanup)
        loop.start()
        loop.advance(WARM_UP, Stop())
        started = time.perf_counter()
        for _ in range(2):
            before = time.process_time()
            loop.advance(loop.step + CAPACITY, Stop())
            costs.append(1e6 * (time.process_time() - before) / CAPACITY)
        return *costs, 2 * CAPACITY / (time.perf_counter() - started)


if __name__ == "__main__":
    sys.path[:0] = sys.argv[1:]
    print(json.dumps(measure()))
