"""Steps/s beside Stable-Baselines3 and Tianshou, and what each option costs. Run it on an idle machine.

    python -m benchmarks.speed [--rounds N] [small] [wide] [atari] [scale] [startup]

The contenders take turns, each run in a new process, and each is checked to have made every gradient step.
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import scale
from benchmarks.contenders import Workload, dqn_runner, stable_baselines3, tianshou
from benchmarks.hardware import hardware

WORKLOADS = {
    "small": Workload(
        "CartPole, MLP 64-64, batch 64, an update every 4 steps", "cartpole", (64, 64), 64, 4, 1, 256, 8192
    ),
    "wide": Workload(
        "CartPole, MLP 256-256, batch 64, 128 updates every 256 steps", "cartpole", (256, 256), 64, 256, 128, 256, 4096
    ),
    "atari": Workload(
        "Breakout, Nature network, batch 32, an update every 4 steps", "breakout", (512,), 32, 4, 1, 64, 768
    ),
}
LONGER = {"small": 8, "wide": 4, "atari": 2}  # ours runs this many times the steps, so that it too runs for seconds


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dqn_runner.run.session", "stable_baselines3", "tianshou.algorithm"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def spread(values: list[float], style: str = "{:,.0f}") -> str:
    return f"{style.format(median(values))} ({style.format(min(values))} to {style.format(max(values))})"


def compare(name: str, rounds: int) -> None:
    workload = WORKLOADS[name]
    ours = replace(workload, steps=workload.steps * LONGER[name])
    runs: dict[str, tuple[Any, ...]] = {"dqn-runner": (dqn_runner, ours)}
    runs["dqn-runner compile=false"] = dqn_runner, workload, "compile=false"
    peers = {"Stable-Baselines3": stable_baselines3} | ({"Tianshou": tianshou} if name == "small" else {})
    runs |= {f"{peer}, {n} thread(s)": (run, workload, n) for peer, run in peers.items() for n in (1, 2)}

    rates: dict[str, list[float]] = {label: [] for label in runs}
    for _ in range(rounds):
        for label, (run, given, *arguments) in runs.items():
            rate, updates = in_new_process(run, given, *arguments)
            if updates != given.gradient_steps:
                raise SystemExit(f"{label} made {updates} gradient steps, not {given.gradient_steps}")
            rates[label].append(rate)

    plain = median(rates["dqn-runner"])
    print(f"\n{workload.title}: median steps/s (range)")
    for label, values in rates.items():
        print(f"  {label:42} {spread(values):32} {median(values) / plain:7.1%} of dqn-runner")
    for peer in peers:
        best = max(median(values) for label, values in rates.items() if label.startswith(peer))
        print(f"  Ratio to {peer} at its better thread count: {plain / best:.2f}x", flush=True)


def startup(rounds: int) -> None:
    print("\nSeconds to answer: median (range)")
    for argument in ("--help", "optimizer.lrr=1"):
        seconds = []
        for _ in range(rounds):
            started = time.perf_counter()
            subprocess.run([Path(sys.executable).with_name("dqn-run"), argument], capture_output=True, check=False)
            seconds.append(time.perf_counter() - started)
        print(f"  dqn-run {argument:34} {spread(seconds, '{:.2f}')}")


def main() -> None:
    parts = [*WORKLOADS, "scale", "startup"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all of them, if none is named")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    print(f"On {hardware()}")
    for part in arguments.parts or parts:
        if part == "startup":
            startup(arguments.rounds)
        elif part == "scale":
            for name in ("small", "atari"):
                print(in_new_process(scale.measure, WORKLOADS[name], arguments.rounds), flush=True)
        else:
            compare(part, arguments.rounds)


if __name__ == "__main__":
    main()
