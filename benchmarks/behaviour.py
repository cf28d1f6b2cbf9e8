"""bsuite's catch and cartpole (Osband et al., 2020), with noisy and rescaled rewards, on the defaults of `env=gym`.

    python -m benchmarks.behaviour [--jobs N] [EXPERIMENT ...]

The envs and their regrets are the bsuite package's own. Each level has one run, where bsuite has four or more.
"""

import argparse
import importlib
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from dqn_runner import train
from dqn_runner.base.callback import Run
from dqn_runner.extend import Callback

LEVELS = {
    "": [{}],
    "_noise": [{"noise_scale": each} for each in (0.1, 0.3, 1.0, 3.0, 10.0)],
    "_scale": [{"reward_scale": each} for each in (0.001, 0.03, 1.0, 30.0, 1000.0)],
}
EXPERIMENTS = {task + kind: levels for task in ("catch", "cartpole") for kind, levels in LEVELS.items()}


class Adapter(gym.Env):
    def __init__(self, name: str, level: dict[str, float], seed: int, finished: list[dict[str, float]]) -> None:
        """bsuite's totals go into `finished` after the experiment's last episode."""
        self._env = importlib.import_module("bsuite").load(name, {**level, "seed": seed})
        self._left, self._finished = self._env.bsuite_num_episodes, finished
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (int(np.prod(self._env.observation_spec().shape)),))
        self.action_space = gym.spaces.Discrete(self._env.action_spec().num_values)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return self._env.reset().observation.flatten(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        step = self._env.step(action)
        self._left -= step.last()
        if step.last() and not self._left:
            self._finished.append(self._env.bsuite_info() | {"episodes": self._env.bsuite_num_episodes})
        return step.observation.flatten(), step.reward, step.last(), False, {}


class UntilFinished(Callback):
    def __init__(self) -> None:
        self.totals: list[dict[str, float]] = []

    def on_metrics(self, run: Run, metrics: dict[str, Any]) -> None:
        if self.totals:
            run.stop()


def score(job: tuple[str, dict[str, float], int]) -> float:
    """From 0 to 1, over all of training. Noise and scale are taken out."""
    until = UntilFinished()
    with tempfile.TemporaryDirectory() as folder:
        typed = ["total_steps=2e6", "eval.episodes=0", "checkpoint.every=0", f"seed={job[2]}"]
        typed += [f"run_dir={Path(folder, 'run')}", "env.episodic=true"]
        train(typed, env=lambda: Adapter(*job, until.totals), callbacks=[until], quiet=True)
    totals = until.totals[0]
    if "total_regret" in totals:
        return max(0, 1 - totals["total_regret"] / totals["episodes"] / 1.6)
    return (min(1, totals["raw_return"] / totals["episodes"] / 1000) + (totals["best_episode"] > 500)) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join(EXPERIMENTS))
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    names = arguments.names or list(EXPERIMENTS)
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = [[pool.submit(score, (name, each, i)) for i, each in enumerate(EXPERIMENTS[name])] for name in names]
        for name, futures in zip(names, runs, strict=True):
            scores = np.array([future.result() for future in futures])
            whole = (scores.mean() + max(0, scores.mean() - scores.std())) / 2
            print(f"| {name} | {whole:.2f} | {', '.join(f'{each:.2f}' for each in scores)} |", flush=True)


if __name__ == "__main__":
    main()
