"""What the logs of a small SPR or BBF run say of its predictions."""

import math
from collections.abc import Callable
from pathlib import Path

from dqn_runner.analysis.logs import read_series

ENDS = 5  # log lines that stand for the end of a run


def peak(key: str) -> Callable[[Path], float]:
    return lambda run: float(read_series(run, key).values.max())


def last(key: str) -> Callable[[Path], float]:
    return lambda run: float(read_series(run, key).values[-ENDS:].mean())


def constant_guess(run: Path) -> float:
    """The loss of the best single guess for all steps: 2 − 2·‖mean of the unit targets‖."""
    return 2 - 2 * math.sqrt(1 - last("spr_spread")(run) ** 2)
