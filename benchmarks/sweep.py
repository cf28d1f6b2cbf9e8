"""How much faster two parallel jobs finish a sweep than one. The target on 2 idle cores is 1.7 times.

python benchmarks/sweep.py [--steps N] [--repeats N]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JOBS = 8


def sweep_seconds(parallel: int, steps: int, jobs: int = JOBS) -> float:
    """The wall time of the whole command, start-up and checks included."""
    command = [
        str(Path(sys.executable).with_name("dqn-run")),
        *("-m", "env=cartpole", "device=cpu", "stop_at_return=null", f"total_steps={steps}", f"seed=range({jobs})"),
        *("hydra/launcher=joblib", f"hydra.launcher.n_jobs={parallel}"),
    ]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60_000, help="env steps in each job")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()

    sweep_seconds(1, 2000, jobs=1)  # fills the caches of compiled code
    rounds = [(sweep_seconds(1, args.steps), sweep_seconds(2, args.steps)) for _ in range(args.repeats)]
    one, two = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    print(f"{JOBS} CartPole jobs of {args.steps:,} steps, median of {args.repeats}")
    print(f"one at a time: {one:.1f} s\ntwo at a time: {two:.1f} s\nspeed-up: {one / two:.2f}x")


if __name__ == "__main__":
    main()
