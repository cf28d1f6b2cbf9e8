"""bsuite's test of whether deep sea is solved: fewer than 90% of all episodes so far have missed the treasure."""

from pathlib import Path
from typing import Any

from dqn_runner.analysis.logs import read_series
from dqn_runner.base.callback import Run
from dqn_runner.extend import Callback


class UntilSolved(Callback):
    def __init__(self) -> None:
        self.episodes = self.found = 0

    def on_metrics(self, run: Run, metrics: dict[str, Any]) -> None:
        if "episode_return" in metrics:
            self.episodes += 1
            self.found += metrics["episode_return"] > 0
            if 10 * self.found > self.episodes:
                run.stop()

    def state_dict(self) -> list[int]:
        return [self.episodes, self.found]

    def load_state_dict(self, state: list[int]) -> None:
        self.episodes, self.found = state


def returns(run: Path) -> list[float]:
    """Of the training episodes."""
    return read_series(run, "episode_return").values.tolist()


def episodes(run: Path) -> float:
    return len(returns(run))


def treasures(run: Path) -> float:
    return sum(value > 0 for value in returns(run))
