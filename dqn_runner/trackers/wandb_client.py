"""Weights & Biases."""

import os
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import wandb

from dqn_runner.trackers.client import Subject


class Tracker:
    def __init__(self, subject: Subject, run_id: str | None) -> None:
        config = subject.config
        self.id = run_id or secrets.token_hex(6)
        self._run = wandb.init(
            id=self.id,
            resume="allow",
            project=config.tracker.project or os.environ.get("WANDB_PROJECT", "dqn-runner"),
            entity=config.tracker.entity,
            name=subject.name,
            group=subject.group,
            tags=config.tags or None,
            config=config.to_dict(),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
        # W&B's own step only rises, and a clip or a resumed run may come with an earlier env step.
        self._run.define_metric("step")
        self._run.define_metric("*", step_metric="step")

    def log(self, rows: Sequence[tuple[int, dict[str, float]]]) -> None:
        for step, values in rows:
            self._run.log({**values, "step": step})

    def video(self, step: int, path: Path) -> None:
        self._run.log({"video": wandb.Video(str(path), format="gif"), "step": step})

    def finish(self, summary: Mapping[str, Any]) -> None:
        self._run.summary.update(dict(summary))
        self._run.finish(exit_code=int(summary["status"] not in ("finished", "pruned")))
