"""A config-driven runner for deep Q-learning."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dqn_runner.analysis.python import report
    from dqn_runner.api import train
    from dqn_runner.evaluation.policy import load_policy

__all__ = ["load_policy", "report", "train"]

_HOMES = {
    "train": "dqn_runner.api",
    "load_policy": "dqn_runner.evaluation.policy",
    "report": "dqn_runner.analysis.python",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the commands can answer without waiting for PyTorch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
