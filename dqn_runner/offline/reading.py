"""Reading `data.path`, and setting some of its episodes aside."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from dqn_runner.config.schema import Config, DataConfig
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError
from dqn_runner.offline.cells import opened
from dqn_runner.offline.logs import Logs
from dqn_runner.offline.recordings import read_recordings
from dqn_runner.offline.tables import read_table

SKETCH = 64  # training episodes whose fingerprints a policy keeps


def read_logs(config: Config, spec: Spec | None, say: Callable[[str], None]) -> Logs:
    """`spec` is that of an env or of a trained policy, which the data must then fit."""
    path = Path(str(config.data.path))
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"data.path={path} is a workbook. Save its sheet as CSV (UTF-8).")
    if path.is_file() and path.suffix.lower() != ".npz":
        with opened(path) as table:
            logs = read_table(table, config, spec, say)
    elif spec and spec.columns:
        raise InputError(f"{path} is no CSV or Parquet file, and this policy reads the rows of one. Check the path.")
    else:
        logs = read_recordings(config, spec, say)
        if config.data != DataConfig(path=config.data.path, holdout=config.data.holdout):
            raise InputError(f"{path} holds traces, which have no columns to name. Leave those keys of data out.")
    say(f"Episodes: {len(logs.keys):,}, of which {logs.cut_off.sum():,} were cut off; {logs.lengths.sum():,} steps")
    return logs


def with_split(logs: Logs, share: float) -> Logs:
    """Note in the spec which episodes are trained on. That goes by their keys, so all seeds hold out the same."""
    count = min(round(share * len(logs.keys)), len(logs.keys) - 1)
    bound = int(np.partition(logs.keys, count)[count])
    trained = logs.keys >= np.uint64(bound)
    if not logs.lengths[trained].any():
        raise InputError(
            "The data leave no step to learn from: a row that is not terminated needs the next row of its episode. "
            "Name data.terminated, or for one-step decisions leave the episodes out."
        )
    sketch = np.sort(logs.fingerprints()[trained])[:SKETCH].tolist()
    return replace(logs, spec=replace(logs.spec, held_below=bound, trained_on=tuple(sketch)))


def held_out(logs: Logs) -> np.ndarray:
    """Flags the episodes that the policy of `logs.spec` was not trained on. In other data than its own, that is all."""
    spec = logs.spec
    known = np.isin(np.array(spec.trained_on, np.uint64), logs.fingerprints()).sum()
    return logs.keys < np.uint64(spec.held_below) if known > len(spec.trained_on) / 8 else np.ones(len(logs.keys), bool)
