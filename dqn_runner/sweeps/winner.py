"""How a search ends: its best settings, and how to find out what they are really worth."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from omegaconf import OmegaConf

from dqn_runner.storage.files import replacing
from dqn_runner.sweeps.settings import OptunaSweeper
from dqn_runner.sweeps.trials import Trial

FRESH_SEEDS = 5


def announce(trials: Sequence[Trial], settings: OptunaSweeper, folder: Path) -> list[str]:
    """Write `best.yaml`, and return what there is to tell."""
    scores = {
        trial.number: trial.score for trial in trials if trial.score is not None and len(trial.jobs) == settings.seeds
    }
    if not scores:
        return []
    best = trials[(max if settings.direction == "maximize" else min)(scores, key=scores.__getitem__)]
    job, path = best.jobs[0], folder / "best.yaml"
    assert job.config is not None
    with replacing(path) as file:
        file.write(OmegaConf.to_yaml({**job.config, "run_dir": None}).encode())
    unseen = 1 + max(each.config["seed"] for trial in trials for each in trial.jobs if each.config)
    dirs = ["--config-name", str(path), f"seed=range({unseen},{unseen + FRESH_SEEDS})"]
    who = f"job {job.folder}" if len(best.jobs) == 1 else f"jobs {', '.join(each.folder for each in best.jobs)}"
    return [
        f"Best: {who}, {job.config['objective']} {best.score:.5g}, with {shlex.join(job.overrides)}",
        f"That score is optimistic: it is the best of {len(trials)} noisy ones, and so partly luck.",
        f"To confirm it on fresh seeds: {shlex.join(['dqn-run', '-m', *dirs])}",
    ]
