"""Time dqn-report on synthetic runs of realistic size: python benchmarks/report.py [--runs N] [--lines N]"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from dqn_runner.analysis.atari import RANDOM_AND_HUMAN
from dqn_runner.run.configure import compose

COMMAND = [sys.executable, "-c", "import sys; from dqn_runner.cli.report import main; sys.exit(main())"]
STEPS = 100_000


def log_lines(rng: np.random.Generator, lines: int, final: float) -> Iterator[dict[str, float]]:
    """Episodes, with 100 periodic lines and 20 evaluations among them."""
    for line, noise in enumerate(rng.normal(1, 0.1, lines).tolist(), 1):
        step = STEPS * line // lines
        level = final * min(1.0, 1.5 * line / lines) * noise
        if line % (lines // 20) == 0:
            yield {"step": step, "eval_return_mean": level, "eval_return_std": 10 * noise}
        elif line % (lines // 100) == 0:
            yield {"step": step, "loss": noise, "q_mean": level, "grad_norm": noise, "epsilon": 0.05}
        else:
            yield {"step": step, "episode_return": round(level, 1), "episode_length": STEPS // lines}


def write_sweep(root: Path, runs: int, lines: int, envs: list[str], seeds: int) -> None:
    """`runs` runs: every env and seed, for as many learning rates as that takes."""
    rng = np.random.default_rng(0)
    config = compose(["env=pong"]).to_dict()
    finals = rng.uniform(100, 500, 50).tolist()
    logs = ["".join(json.dumps(record) + "\n" for record in log_lines(rng, lines, final)) for final in finals]
    for number in range(runs):
        setting, seed, env = np.unravel_index(number, (runs, seeds, len(envs)))
        config["seed"], config["env"]["id"], config["optimizer"]["lr"] = int(seed), envs[env], (int(setting) + 1) / 1e4
        pick = rng.integers(len(logs))
        summary = {
            "format_version": 1,
            "status": "finished",
            "steps": STEPS,
            "train_seconds": 600.0,
            "eval_return_mean": finals[pick],
            "overrides": [f"env.id={envs[env]}", f"optimizer.lr={config['optimizer']['lr']}", f"seed={seed}"],
        }
        folder = root / str(number)
        folder.mkdir(parents=True)
        (folder / "config.yaml").write_text(yaml.dump(config, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper)))
        (folder / "summary.json").write_text(json.dumps(summary))
        (folder / "metrics.jsonl").write_text(logs[pick])


def seconds(*arguments: str, command: list[str] = COMMAND) -> float:
    """The whole command, start-up included."""
    start = time.perf_counter()
    subprocess.run([*command, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--lines", type=int, default=2000, help="lines in each metrics.jsonl, from 100 up")
    args = parser.parse_args()
    games = [f"ALE/{game}-v5" for game in RANDOM_AND_HUMAN]
    shapes = {"1 env, 5 seeds": (games[:1], 5), "4 envs, 10 seeds": (games[:4], 10), "57 envs, 6 seeds": (games, 6)}
    print(f"{args.runs} runs of {args.lines} lines; seconds")
    print(f"{'':18}{'table':>8}{'--out':>8}{'--out --metric episode_return':>32}{'dqn-runs':>10}")
    for name, (envs, seeds) in shapes.items():
        with tempfile.TemporaryDirectory() as folder:
            write_sweep(Path(folder, "sweep"), args.runs, args.lines, envs, seeds)
            sweep, out = f"{folder}/sweep", ["--out", f"{folder}/report"]
            times = seconds(sweep), seconds(sweep, *out), seconds(sweep, *out, "--metric", "episode_return")
            listing = seconds(sweep, command=[str(Path(sys.executable).with_name("dqn-runs"))])
            print(f"{name:18}{times[0]:8.1f}{times[1]:8.1f}{times[2]:32.1f}{listing:10.1f}")


if __name__ == "__main__":
    main()
