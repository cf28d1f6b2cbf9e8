"""What the logs of a small SPR or BBF run say of its predictions."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

ENDS = 5  # log lines that stand for the end of a run


def logged(run: Path, key: str) -> dict[int, float]:
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return {line["step"]: line[key] for line in lines if key in line}


def peak(key: str) -> Callable[[Path], float]:
    return lambda run: max(logged(run, key).values())


def last(key: str) -> Callable[[Path], float]:
    return lambda run: fmean(list(logged(run, key).values())[-ENDS:])


def constant_guess(run: Path) -> float:
    """The loss of the best single guess for all steps: 2 − 2·‖mean of the unit targets‖."""
    return 2 - 2 * math.sqrt(1 - last("spr_spread")(run) ** 2)
