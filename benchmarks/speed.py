"""Steps/s beside Rejax, Stable-Baselines3 and Tianshou, and what each option costs. Run it on an idle machine.

    python -m benchmarks.speed [--rounds N] [--rejax PYTHON] [--release FOLDER] [PART...]

The parts are small, pqn, wide, logs, atari, host, scale and startup. The contenders take turns, each run in a new
process, and each is checked to have made every gradient step.
"""

import argparse
import json
import subprocess
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks.hardware import hardware
from benchmarks.workloads import ATARI, CAPACITY, PARTS, SMALL, Row, Workload

NAMES = {
    "rejax": "Rejax",
    "rejax_full": "Rejax with a replay as large",
    "stable_baselines3": "SB3",
    "tianshou": "Tianshou",
    "d3rlpy": "d3rlpy",
    "release": "The last release",
}
REJAX_CAPACITY = 10_000  # its steps cost in proportion to its replay's size, so it is also timed with a small one
SHORTER = 5  # the slow peers run this share of the steps, which is still seconds


class Run(NamedTuple):
    library: str
    workload: Workload
    arguments: tuple[Any, ...] = ()
    python: str = sys.executable

    def measure(self) -> tuple[float, float]:
        """Its steps a second, and the seconds that it spent on all but training."""
        work = json.dumps(asdict(self.workload)), json.dumps(self.arguments)
        started = time.perf_counter()
        seconds, updates = answer_of(self.python, "benchmarks.contenders", self.library, *work)
        if updates != self.workload.gradient_steps:
            raise SystemExit(f"{self.library} made {updates} gradient steps, not {self.workload.gradient_steps}")
        return self.workload.steps / seconds, time.perf_counter() - started - seconds


def answer_of(python: str, module: str, *arguments: str) -> Any:
    command = [python, "-m", module, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def peer_runs(peer: str, row: Row, rejax: str, release: str | None) -> list[Run]:
    """With several cores, a peer runs once for each thread count."""
    workload = replace(row.workload, vectorized=False)
    if peer == "release":
        return [Run(peer, workload, (row.options, release))]
    if peer == "rejax":
        return [Run(peer, workload, (REJAX_CAPACITY,), rejax)]
    if peer == "rejax_full":
        return [Run("rejax", replace(workload, steps=workload.steps // 4), (CAPACITY,), rejax)]
    full = SMALL if workload.hidden == SMALL.hidden else workload
    short = replace(workload, steps=full.steps // SHORTER // 256 * 256)
    return [Run(peer, short, (threads,)) for threads in range(1, workload.cores + 1)]


def spread(values: list[float], style: str = "{:,.0f}") -> str:
    return f"{style.format(median(values))} ({style.format(min(values))} to {style.format(max(values))})"


def compare(rows: list[Row], rounds: int, rejax: str, release: str | None) -> None:
    table = {}
    for row in rows:
        if release and not (row.workload.vectorized or row.workload.env == "logs"):
            row = replace(row, peers=("release", *row.peers))
        ours = Run("dqn_runner", row.workload, (row.options,))
        table[row] = ours, [peer_runs(peer, row, rejax, release) for peer in row.peers]
    runs = dict.fromkeys(run for ours, peers in table.values() for group in [[ours], *peers] for run in group)
    rates, start_ups = ({run: [] for run in runs} for _ in range(2))
    for _ in range(rounds):
        for run in runs:
            rate, start_up = run.measure()
            rates[run].append(rate)
            start_ups[run].append(start_up)

    for row, (ours, peers) in table.items():
        for name, group in zip(row.peers, peers, strict=True):
            best = max(group, key=lambda run: median(rates[run]))
            ratio = median(rates[ours]) / median(rates[best])
            waits = f"{median(start_ups[ours]):.1f} s, {median(start_ups[best]):.1f} s"
            cells = row.title, spread(rates[ours]), f"{NAMES[name]}: {spread(rates[best])}", f"{ratio:.2f}"
            print("|", " | ".join([*cells, waits]), "|", flush=True)


def host(rounds: int, release: str | None) -> None:
    folders = {"dqn-runner": (), **({NAMES["release"]: (release,)} if release else {})}
    found = [[answer_of(sys.executable, "benchmarks.host", *each) for each in folders.values()] for _ in range(rounds)]
    print("\nBreakout, 64 envs in workers, no updates: the learner's CPU time for each step")
    for name, answers in zip(folders, zip(*found, strict=True), strict=True):
        filling, full, rates = map(list, zip(*answers, strict=True))
        costs = f"filling {spread(filling, '{:.1f}')} µs, full {spread(full, '{:.1f}')} µs"
        print(f"  {name:20} {costs}; {spread(rates)} steps/s", flush=True)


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
    parts = [*PARTS, "host", "scale", "startup"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all of them, if none is named")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rejax", default=".venv/rejax/bin/python", help="the Python that has Rejax")
    parser.add_argument("--release", help="a folder with an earlier dqn-runner, to stand beside too")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"no part is called {', '.join(sorted(unknown))}")
    print(f"On {hardware()}\n\n| Workload | dqn-runner | Beside | Ratio | Start-up of each |\n|---|---|---|---|---|")
    for part in arguments.parts or parts:
        if part == "startup":
            startup(arguments.rounds)
        elif part == "host":
            host(arguments.rounds, arguments.release)
        elif part == "scale":
            from benchmarks import scale

            for workload in (SMALL, ATARI):
                print(scale.measure(workload, arguments.rounds), flush=True)
        else:
            compare(PARTS[part], arguments.rounds, arguments.rejax, arguments.release)


if __name__ == "__main__":
    main()
