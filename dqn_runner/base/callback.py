"""Hooking into a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from dqn_runner.config.schema import Config


class Run(Protocol):
    """A run, as its callbacks see it."""

    config: Config
    folder: Path

    @property
    def step(self) -> int:
        """Env steps so far."""

    def policy(self) -> Any:
        """A copy of the current weights, as `load_policy` gives them."""

    def log(self, values: Mapping[str, float]) -> None:
        """Write numbers to every log, at this step. They do not come back to `on_metrics`."""

    def stop(self) -> None:
        """End at this step: the run saves, evaluates and is `finished`."""


class Callback:
    """Every method is optional. Name a subclass in `callbacks`, or give an instance to `train`."""

    def on_start(self, run: Run) -> None:
        """Before the first step. On a resume too, after `load_state_dict`."""

    def on_metrics(self, run: Run, metrics: dict[str, Any]) -> None:
        """For each line that the runner writes to `metrics.jsonl`."""

    def on_end(self, run: Run, summary: dict[str, Any]) -> None:
        """Whatever the status."""

    def state_dict(self) -> Any:
        """Saved with each checkpoint: numbers, strings, None, arrays, tensors, and lists and dicts of them."""
        return None

    def load_state_dict(self, state: Any) -> None:
        """Take back what `state_dict` gave. Tuples have become lists."""
