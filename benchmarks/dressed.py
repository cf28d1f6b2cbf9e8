"""Small MDPs with known Q-values, in awkward dress. Do the defaults of `env=gym` find the best policy?

    python -m benchmarks.dressed [--first SEED] [--draws N] [--jobs N] [OVERRIDE ...]

A draw passes if its final policy takes the best action in every state that the best policy visits.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from dqn_runner import load_policy, train
from dqn_runner.errors import RunError

GAMMA, TIME_LIMIT = 0.9, 25
SMALLEST_GAP = 0.25  # between the best action and the next, in the plain rewards' unit
DRESSES = (
    *("reward units", "reward offset", "heavy tails", "jackpot", "lottery", "penalty"),
    *("sensor units", "sensor offset", "glitches", "drift"),
)


class Dressed(gym.Env):
    """Episodes are of one step, of a few, or endless. Each dress is worn by half the draws.

    The last state is the jackpot's: one episode in 2,000 may start there, for 10,000 times the usual pay.
    """

    def __init__(self, draw: int) -> None:
        rng = np.random.default_rng(draw)
        self.kind = ("one step", "few steps", "endless")[draw % 3]
        self.dress = [name for name in DRESSES if rng.random() < 0.5]
        while not self._draw_task(rng):
            pass
        size = rng.integers(3, 6)
        codes = rng.choice(3**size, len(self.pay), replace=False)
        self.readings = np.stack(np.unravel_index(codes, [3] * size), axis=1).astype(float)
        self.sensor_unit = self._if("sensor units", 10 ** rng.uniform(-5, 5, size + 1), np.ones(size + 1))
        self.sensor_offset = self._if("sensor offset", 10 ** rng.uniform(0, 9, size + 1), 0)
        self.unit = self._if("reward units", 10 ** rng.uniform(-5, 5), 1)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size + 1,), np.float64)
        self.action_space, self.clock = gym.spaces.Discrete(self.pay.shape[1]), 0

    def _if(self, dress: str, worn: Any, otherwise: Any) -> Any:
        return worn if dress in self.dress else otherwise

    def _draw_task(self, rng: np.random.Generator) -> bool:
        """Returns whether its best actions are clear enough to be told from one run."""
        layers, width = (rng.integers(2, 4), 2) if self.kind == "few steps" else (1, rng.integers(4, 7))
        states, actions = layers * width, rng.integers(2, 5)
        self.starts, self.pay = np.arange(width), rng.uniform(-1, 1, (states + 1, actions))
        self.moves = np.zeros((states + 1, actions, states + 1))  # a row of zeros ends the episode
        for state in range(states if self.kind == "endless" else states - width):
            ahead = np.arange(width) + (0 if self.kind == "endless" else (state // width + 1) * width)
            for action in range(actions):
                self.moves[state, action, rng.choice(ahead, 2, replace=False)] = [(1, 0), (0.9, 0.1)][rng.integers(2)]
        self.lottery = np.zeros_like(self.pay)  # paid one time in 25
        place = rng.integers(states), rng.integers(actions)
        self.lottery[place] = self._if("lottery", rng.choice([-1, 1]) * rng.uniform(150, 300), 0)
        self.pay[place] -= np.sign(self.lottery[place]) * 2  # most of the time, it misleads
        self.pay[states] = self._if("jackpot", 1e4, 0)
        self.pay[:states][rng.random((states, actions)) < 0.3] -= self._if("penalty", 10 ** rng.uniform(2, 6), 0)
        self.pay += self._if("reward offset", rng.choice([-1, 1]) * 10 ** rng.uniform(0, 3), 0)
        values = np.stack([self.plain_values(luck)[:states] for luck in (0.6, 1, 1.4)])  # a sample's share of wins
        ranked, best = np.sort(values), values.argmax(axis=2)
        has_a_legal_action = np.ptp(self.pay[:states].max(axis=1)) < 10
        return bool(
            has_a_legal_action and (best == best[0]).all() and (ranked[..., -1] - ranked[..., -2] >= SMALLEST_GAP).all()
        )

    def plain_values(self, luck: float = 1) -> np.ndarray:
        q = np.zeros_like(self.pay)
        for _ in range(300):
            q = self.pay + luck * self.lottery / 25 + GAMMA * self.moves @ q.max(axis=1)
        return q

    def visited(self) -> np.ndarray:
        """By the best policy."""
        best, reached = self.plain_values().argmax(axis=1), np.isin(np.arange(len(self.pay)), self.starts)
        for _ in self.pay:
            reached |= self.moves[np.arange(len(best)), best][reached].any(axis=0)
        return np.flatnonzero(reached)

    def reading(self, state: int, noise: float = 0.0) -> np.ndarray:
        """The last sensor tells nothing. It shows noise, and with drift the time too."""
        idle = noise + self._if("drift", self.clock / 100, 0)
        return (np.append(self.readings[state], idle) + self.sensor_offset) * self.sensor_unit

    def _observe(self) -> np.ndarray:
        rng, self.clock = self.np_random, self.clock + 1
        obs = self.reading(self.state, self._if("heavy tails", rng.standard_cauchy(), rng.normal()))
        if rng.random() < self._if("glitches", 0.002, 0):
            hit = rng.choice([-1, 0, 1], len(obs))
            hit[:-1] *= "penalty" not in self.dress  # acting blind would risk one, which the known values leave out
            obs += self.sensor_unit * hit * 10 ** rng.uniform(3, 9)
        return obs

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        lucky = self.np_random.random() < self._if("jackpot", 1 / 2000, 0)
        self.state, self.steps = len(self.pay) - 1 if lucky else self.np_random.choice(self.starts), 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        rng, place, self.steps = self.np_random, (self.state, action), self.steps + 1
        reward = self.pay[place] + self.lottery[place] * (rng.random() < 1 / 25)
        reward += self._if("heavy tails", 0.1 * rng.standard_t(2), 0)
        if goes_on := self.moves[place].any():
            self.state = np.searchsorted(self.moves[place].cumsum(), rng.random(), side="right")
        return self._observe(), reward * self.unit, not goes_on, self.steps == TIME_LIMIT, {}

    def state_dict(self) -> dict[str, int]:
        return {"clock": self.clock}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.clock = state["clock"]


def mistakes(draw: int, overrides: tuple[str, ...] = ()) -> list[str]:
    """Train on a draw. Returns a line for each state in which the policy is wrong."""
    with tempfile.TemporaryDirectory() as folder:
        typed = [f"agent.gamma={GAMMA}", f"seed={draw}", "eval.episodes=0", *overrides]
        try:
            summary = train([*typed, f"run_dir={Path(folder, 'run')}"], env=partial(Dressed, draw), quiet=True)
        except RunError as error:
            return [str(error).splitlines()[0]]
        policy, env = load_policy(Path(folder, "run")), Dressed(draw)
    env.clock, truth = summary["steps"], env.plain_values()
    found = {state: policy.q_values(env.reading(state)) / env.unit for state in env.visited()}
    wrong = (state for state, q in found.items() if q.argmax() != truth[state].argmax())
    return [f"state {state}: Q is {truth[state].round(2)}, and it has {found[state].round(2)}" for state in wrong]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--first", type=int, default=8000)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    draws, passed = range(arguments.first, arguments.first + arguments.draws), 0
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        for draw, wrong in zip(draws, pool.map(partial(mistakes, overrides=arguments.overrides), draws), strict=True):
            passed += not wrong
            print(f"{passed} of {draw + 1 - draws.start}", end="\r", file=sys.stderr)
            if wrong:
                env = Dressed(draw)
                print(f"Draw {draw} ({env.kind}; {', '.join(env.dress)})", *wrong, sep="\n  ", flush=True)
    print(f"{passed} of {len(draws)} draws found the best policy.")


if __name__ == "__main__":
    main()
