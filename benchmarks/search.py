"""What pruning saves a search, and how soon a large sweep starts.

    python -m benchmarks.search [pruning] [start] [--first-seed N]

Pruning is counted in env steps, so it may share the machine. Each winner is scored again on seeds that no search saw.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean, median

COMMAND = [str(Path(sys.executable).with_name("dqn-run")), "-m"]
PARALLEL = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
# Most of this space learns little: its middle has a rate of 1e-4, and a target copy every 3,000 steps.
SEARCH = [
    *("hydra/sweeper=optuna", "hydra.sweeper.n_trials=24", "env=cartpole", "stop_at_return=null", "total_steps=30000"),
    *("eval.every=3000", "eval.episodes=5", "network.hidden=[64,64]", "agent.train_every=4", "agent.updates=1"),
    *("optimizer.lr=tag(log,interval(1e-6,1e-2))", "agent.target_every=tag(log,int(interval(30,30000)))"),
]


def summaries(folder: Path, *arguments: str) -> list[dict[str, float]]:
    subprocess.run([*COMMAND, *arguments, *PARALLEL, f"hydra.sweep.dir={folder}"], check=True, capture_output=True)
    return [json.loads(path.read_text()) for path in folder.glob("*/summary.json")]


def pruning(folder: Path, first_seed: int, pruners: list[str]) -> None:
    for pruner in pruners:
        rows = []
        for seed in range(first_seed, first_seed + 3):
            search = folder / f"{pruner}{seed}"
            runs = summaries(
                search, *SEARCH, f"hydra.sweeper.pruner={pruner}", f"seed={seed}", f"hydra.sweeper.sampler.seed={seed}"
            )
            best = max(run["eval_return_mean"] for run in runs if run["status"] == "finished")
            fresh = summaries(search / "fresh", f"--config-name={search}/best.yaml", "seed=range(1000,1004)")
            rows.append((sum(run["steps"] for run in runs), best, fmean(run["eval_return_mean"] for run in fresh)))
            print(f"  pruner={pruner} seed={seed}: steps, best score, on fresh seeds: {rows[-1]}", flush=True)
        print(f"pruner={pruner}, medians: {[median(column) for column in zip(*rows, strict=True)]}", flush=True)


def start(folder: Path) -> None:
    mixes = "buffer=uniform,prioritized,nstep,compressed agent=dqn,c51,qr,iqn,munchausen optimizer=adam,sgd"
    for number, grid in enumerate(("seed=range(2000)", f"seed=range(50) {mixes}")):
        sweep, began = folder / f"grid{number}", time.perf_counter()
        quiet = subprocess.DEVNULL
        with subprocess.Popen([*COMMAND, *grid.split(), f"hydra.sweep.dir={sweep}"], stdout=quiet, stderr=quiet) as run:
            while not (sweep / "0/config.yaml").exists():
                if run.poll() is not None:
                    raise SystemExit(f"The sweep {grid} was refused.")
                time.sleep(0.1)
            print(f"The first of 2,000 jobs trains after {time.perf_counter() - began:.1f} s: {grid}", flush=True)
            run.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["start", "pruning"])
    parser.add_argument("--first-seed", type=int, default=10)
    parser.add_argument("--pruners", nargs="+", default=["none", "median", "hyperband"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if "start" in arguments.parts:
            start(Path(folder))
        if "pruning" in arguments.parts:
            pruning(Path(folder), arguments.first_seed, arguments.pruners)


if __name__ == "__main__":
    main()
