"""What more workers gain, what the server costs, and whether distributed runs learn.

python -m benchmarks.distributed speed [--seconds S]    about 2 minutes; the target for 2 workers is 1.6 times
python -m benchmarks.distributed learning [--seed N]    each mode must reach 400 on CartPole within 400,000 steps

It runs in a network namespace of its own that has only loopback, and is skipped where it cannot make one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.hardware import hardware
from dqn_runner import train
from dqn_runner.build import build_loop, build_pool
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import parse
from dqn_runner.distributed import launch, plan
from dqn_runner.distributed.cluster import Cluster
from dqn_runner.learning.device import configured
from dqn_runner.learning.loop import Trainer
from dqn_runner.run.configure import configure
from dqn_runner.system.console import Display
from dqn_runner.system.signals import Stop

WORKLOADS = {
    "CartPole DQN, sync": ("sync", "env=cartpole agent.learning_starts=100"),
    "CartPole A3C": ("async", "env=cartpole agent=a2c"),
    "Breakout DQN, sync": ("sync", "env=breakout agent.learning_starts=200 buffer.capacity=10000"),
}
LEARNERS = {
    "sync with a backup worker": "distributed=sync distributed.workers=3 distributed.backup_workers=1",
    "async DQN": "distributed=async",
    "A3C": "distributed=async agent=a2c",
}
GOAL, BUDGET = 400, 400_000
LINK_BYTES = 1.25e9  # a second, at 10 Gbit/s
OUTSIDE = "DQN_RUNNER_OUTER_NETWORK"


class Timing(NamedTuple):
    steps_per_second: float
    round_seconds: float
    cpu_seconds: float  # of this process, for one round of every worker
    weight_bytes: int


def measure(overrides: str, seconds: float) -> Timing:
    """Training alone: no start-up, warm-up, evaluation or checkpoints."""
    config = configure(Library(), parse([*overrides.split(), "device=cpu", "threads=1"]))
    device, size = torch.device("cpu"), plan.round_steps(config) * config.distributed.workers
    with ExitStack() as cleanup:
        cleanup.enter_context(configured(device, 1, False))
        pool = build_pool(config, config.seed, cleanup)
        trainer: Trainer
        if config.distributed.name == "none":
            trainer = build_loop(config, config.seed, pool, device, cleanup)
        else:
            network = launch.first_network(config, pool, None)
            trainer = launch.build_server(config, pool, network, 1, Display(quiet=True), cleanup)
        trainer.start()
        trainer.advance(size, Stop())
        first, started, cpu = trainer.step, time.perf_counter(), time.process_time()
        while (elapsed := time.perf_counter() - started) < seconds:
            trainer.advance(trainer.step + size, Stop())
        rounds = (trainer.step - first) / size
        weight_bytes = sum(parameter.nbytes for parameter in trainer.network.parameters())
        return Timing(rounds * size / elapsed, elapsed / rounds, (time.process_time() - cpu) / rounds, weight_bytes)


def speed(seconds: float) -> None:
    print(f"{hardware()}; one thread for each worker; {seconds:g} s for each figure\n")
    print("| Workload | Plain, steps/s | 1 worker | 2 workers | 2 over 1 | Server CPU, a round of 2 workers |")
    print("|---|---|---|---|---|---|")
    estimates = []
    with ExitStack() as cleanup:
        Cluster(None, "address", 2, cleanup)  # one start for every run
        for name, (mode, overrides) in WORKLOADS.items():
            plain = measure(overrides, seconds)
            one, two = (measure(f"{overrides} distributed={mode} distributed.workers={n}", seconds) for n in (1, 2))
            rates = " | ".join(f"{timing.steps_per_second:,.0f}" for timing in (plain, one, two))
            gain = two.steps_per_second / one.steps_per_second
            print(f"| {name} | {rates} | {gain:.2f} | {1e3 * two.cpu_seconds:.1f} ms |", flush=True)
            work, serving, sending = one.round_seconds, two.cpu_seconds / 2, 2 * two.weight_bytes / LINK_BYTES
            estimates.append(
                f"| {name} | {1e3 * work:,.1f} ms | {1e3 * serving:.2f} ms | {1e3 * sending:.2f} ms "
                f"| {work / max(serving, sending):,.0f} |"
            )
    print("\nAn estimate, not a measurement: one server is saturated at T / max(c, s) workers.\n")
    print("| Workload | A worker's round, T | Server CPU for it, c | Its weights both ways at 10 Gbit/s, s | Workers |")
    print("|---|---|---|---|---|", *estimates, sep="\n")


def learning(seed: int) -> bool:
    print(f"| Mode | Steps to a mean of {GOAL} | Closing evaluation | Updates |\n|---|---|---|---|")
    reached = []
    for name, overrides in LEARNERS.items():
        with tempfile.TemporaryDirectory() as folder:
            settings = [f"seed={seed}", f"total_steps={BUDGET}", f"stop_at_return={GOAL}", f"run_dir={folder}"]
            summary = train([*overrides.split(), *settings], quiet=True)
        reached.append(summary["steps"] < BUDGET)
        steps = f"{summary['steps']:,}" if reached[-1] else f"not within {BUDGET:,}"
        print(f"| {name} | {steps} | {summary['eval_return_mean']:.0f} | {summary['updates']:,} |", flush=True)
    return all(reached)


def enter_loopback() -> None:
    """Return only inside a new network namespace: outside one, start again in it, or skip."""
    reason = "this is not Linux"
    if sys.platform == "linux":
        network = str(Path("/proc/self/ns/net").readlink())
        if os.environ.get(OUTSIDE, network) != network:
            return
        for flags in ("-n", "-rn"):
            prefix = ["unshare", flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
            trial = subprocess.run(["env", *prefix, "true"], capture_output=True, text=True)
            if trial.returncode == 0:
                os.execvpe("unshare", [*prefix, sys.executable, *sys.orig_argv[1:]], {**os.environ, OUTSIDE: network})
            reason = trial.stderr.strip()
    print(f"Skipped: Ray is only started in a loopback-only network namespace, and none can be made ({reason}).")
    sys.exit(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", nargs="?", choices=("speed", "learning"), default="speed")
    parser.add_argument("--seconds", type=float, default=5.0, help="of training, for each figure")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    enter_loopback()
    if args.what == "speed":
        speed(args.seconds)
    elif not learning(args.seed):
        sys.exit(1)


if __name__ == "__main__":
    main()
