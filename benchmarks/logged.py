"""Logs of small MDPs with exact values. Do the defaults improve on the logging policy, and can the estimate be trusted?

    python -m benchmarks.logged [--first SEED] [--draws N] [--episodes N] [--jobs N] [--sepsis] [OVERRIDE ...]

`--sepsis` draws 20,000 of the clinicians' episodes from ICU-Sepsis (Choudhary et al., 2024) in their place.
"""

import argparse
import csv
import importlib.util
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dqn_runner import load_policy, train


@dataclass
class Task:
    moves: np.ndarray  # (states, actions, states); what is missing from 1 is the chance of an end
    pay: np.ndarray  # (states, actions), on average
    starts: np.ndarray
    logging: np.ndarray  # (states, actions)
    rows: list[dict[str, Any]]  # what each state shows
    gamma: float
    episodes: int
    cut_at: int  # steps
    noise: float = 0.0  # of a reward
    blur: float = 0.0  # of the numbers shown. With it, there is also a column of pure noise
    end_pay: np.ndarray | None = None  # the chance that an end pays 1, if only ends pay
    propensities: bool = True

    def value(self, policy: np.ndarray) -> float:
        flow = np.einsum("sa,sat->st", policy, self.moves)
        return self.starts @ np.linalg.solve(np.eye(len(flow)) - self.gamma * flow, (policy * self.pay).sum(axis=1))

    def best(self) -> np.ndarray:
        q = np.zeros_like(self.pay)
        for _ in range(300):
            q = self.pay + self.gamma * self.moves @ q.max(axis=1)
        return np.eye(q.shape[1])[q.argmax(axis=1)]

    def shown(self, state: int, rng: np.random.Generator) -> dict[str, Any]:
        if not self.blur:
            return self.rows[state]
        row = {name: x if isinstance(x, str) else x + self.blur * rng.normal() for name, x in self.rows[state].items()}
        return row | {"weather": rng.normal()}

    def write(self, path: Path, rng: np.random.Generator) -> None:
        """A table whose rows are shuffled."""
        rows, moves, logging = [], self.moves.cumsum(axis=2), self.logging.cumsum(axis=1)
        for episode, state in enumerate(rng.choice(len(self.starts), self.episodes, p=self.starts)):
            for time in range(self.cut_at):
                action = logging[state].searchsorted(rng.random() * logging[state, -1])
                following = moves[state, action].searchsorted(rng.random())
                ended = following == len(self.starts)
                reward = self.pay[state, action] + self.noise * rng.normal()
                if self.end_pay is not None:
                    reward = float(ended and rng.random() < self.end_pay[state, action])
                row = {"episode": episode, "time": time, **self.shown(state, rng), "action": f"a{action}"}
                row |= {"propensity": self.logging[state, action]} if self.propensities else {}
                rows.append(row | {"reward": reward, "terminated": int(ended)})
                if ended:
                    break
                state = following
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows[i] for i in rng.permutation(len(rows)))

    def value_of(self, run: Path) -> float:
        policy, chosen, rng = load_policy(run), np.zeros_like(self.pay), np.random.default_rng(0)
        for state in range(len(chosen)):
            for _ in range(200 if self.blur else 1):
                chosen[state, int(policy.act(self.shown(state, rng))[1:])] += 1
        return self.value(chosen / chosen.sum(axis=1, keepdims=True))


def drawn(draw: int, episodes: int = 2000) -> Task:
    """In half the states one action is never logged, and is ruinous there. Elsewhere it is among the better ones."""
    rng = np.random.default_rng(draw)
    states, actions, unit = rng.integers(6, 25), rng.integers(3, 6), 10 ** rng.uniform(-3, 4)
    moves = np.zeros((states, actions, states))
    for place in np.ndindex(states, actions):
        moves[place][rng.choice(states, 3, replace=False)] = rng.dirichlet(np.ones(3))
    moves *= 1 - rng.uniform(0, 0.2, (states, actions, 1)) * (draw % 3 > 0)
    pay, banned = rng.uniform(0, 1, (states, actions)), rng.random(states) < 0.5
    pay[:, 0] = np.where(banned, -5, pay[:, 0] + 0.6)
    logging = 0.6 * np.eye(actions)[rng.integers(1, actions, states)] + 0.4 * rng.dirichlet(np.full(actions, 8), states)
    logging[banned, 0] = 0
    logging /= logging.sum(axis=1, keepdims=True)
    sensor = 10 ** rng.uniform(-2, 3)
    rows = [
        {"level": sensor * (100 + state // 3), "kind": ("red", "green", "blue")[state % 3]} for state in range(states)
    ]
    task = Task(moves, unit * pay, rng.dirichlet(np.ones(states)), logging, rows, 0.9, episodes, rng.integers(5, 21))
    task.noise, task.blur, task.propensities = unit * rng.uniform(0.1, 0.6), draw % 2 * 0.1 * sensor, draw % 4 < 2
    return task


def sepsis() -> Task:
    """The package's own simulator needs the old gym, so only its arrays are read."""
    package = importlib.util.find_spec("icu_sepsis")
    assert package is not None
    arrays = np.load(Path(str(package.origin)).parent / "envs" / "assets" / "dynamics.npz")
    alive, moves = slice(713), arrays["tx_mat"]  # then come death, survival and the end
    pay, ends = (moves * arrays["r_mat"]).sum(axis=2)[alive], moves[alive, :, 713:].sum(axis=2)
    rows = [{f"x{i}": x for i, x in enumerate(each.round(4))} for each in arrays["state_cluster_centers"][alive]]
    parts = moves[alive, :, alive], pay, arrays["d_0"][alive], arrays["expert_policy"][alive], rows
    return Task(*parts, 1.0, 20_000, 10**6, end_pay=pay / ends.clip(min=1e-12))


def outcome(draw: int, overrides: tuple[str, ...] = (), icu: bool = False, episodes: int = 2000) -> dict[str, Any]:
    task = sepsis() if icu else drawn(draw, episodes)
    with tempfile.TemporaryDirectory() as folder:
        task.write(table := Path(folder, "log.csv"), np.random.default_rng(draw))
        typed = [f"data.path={table}", f"agent.gamma={task.gamma}", f"seed={draw}", "eval.every=0", *overrides]
        summary = train(["env=logs", *typed, f"run_dir={Path(folder, 'run')}"], quiet=True)
        truth = task.value_of(Path(folder, "run"))
    logging, best = task.value(task.logging), task.value(task.best())
    return summary | {"truth": truth, "logging": logging, "closed": (truth - logging) / (best - logging)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--episodes", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--sepsis", action="store_true")
    arguments = parser.parse_args()
    draws, runs = range(arguments.first, arguments.first + arguments.draws), []
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        each = partial(outcome, overrides=arguments.overrides, icu=arguments.sepsis, episodes=arguments.episodes)
        for draw, run in zip(draws, pool.map(each, draws), strict=True):
            runs.append(run)
            shown = (
                "{estimate:.4g} [{estimate_low:.4g}, {estimate_high:.4g}]" if run["estimate"] is not None else "none"
            )
            line = "value {truth:.4g}, estimate " + shown + "; logging {logging:.4g}, as logged {logged_return:.4g}"
            print(
                f"{draw}: closed {run['closed']:.0%};", line.format_map(run), f"{run['train_seconds']:.0f}s", flush=True
            )
    closed, given = [run["closed"] for run in runs], [run for run in runs if run["estimate"] is not None]
    print(f"The gap closed: median {np.median(closed):.0%}, worst {min(closed):.0%}. Of {len(runs)} logs:")
    print(f"{len(given)} have an estimate,")
    print(f"{sum(abs(run['estimate'] / run['truth'] - 1) <= 0.1 for run in given)} within 10% of the truth,")
    print(
        f"{sum(run['estimate_low'] <= run['truth'] <= run['estimate_high'] for run in given)} with it in the interval."
    )


if __name__ == "__main__":
    main()
