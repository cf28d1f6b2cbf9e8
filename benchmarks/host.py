"""The CPU time that the learner's process spends on each Breakout step, with 64 envs in workers and no updates.

    python -m benchmarks.host [FOLDER_OF_AN_EARLIER_RELEASE]

Every action is random, so no network runs. It prints microseconds a step, and steps a second.
"""

import json
import sys
import tempfile
import time

WARM_UP, STEPS = 6400, 32_000
SETTINGS = f"""
env=breakout num_envs=64 env.parallel=true device=cpu total_steps={WARM_UP + STEPS} buffer.capacity=100000
agent.learning_starts={WARM_UP + STEPS - 1} agent.train_every={WARM_UP + STEPS + 1} exploration.end=1 eval.episodes=0
checkpoint.every=0 checkpoint.replay=false log_every=640
"""


def measure() -> tuple[float, float]:
    from dqn_runner import train
    from dqn_runner.extend import Callback

    marks = {}

    class Clock(Callback):
        def on_metrics(self, run, metrics):
            if "epsilon" in metrics:
                marks[run.step] = time.process_time(), time.perf_counter()

    with tempfile.TemporaryDirectory() as folder:
        train([*SETTINGS.split(), f"run_dir={folder}"], callbacks=[Clock()], quiet=True)
    cpu, wall = (last - first for first, last in zip(marks[WARM_UP], marks[WARM_UP + STEPS], strict=True))
    return 1e6 * cpu / STEPS, STEPS / wall


if __name__ == "__main__":
    sys.path[:0] = sys.argv[1:]
    print(json.dumps(measure()))
