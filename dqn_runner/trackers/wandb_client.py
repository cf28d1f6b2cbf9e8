"""Weights & Biases."""

import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import wandb

from dqn_runner.trackers.client import Sent, Subject


class Tracker:
    queues = True

    def __init__(self, subject: Subject, run_id: str | None) -> None:
        config = subject.config
        if wandb.run is not None:  # from a try that failed
            wandb.teardown(1)
        start = partial(
            wandb.init,
            project=config.tracker.project or os.environ.get("WANDB_PROJECT", "dqn-runner"),
            entity=config.tracker.entity,
            name=subject.name,
            group=subject.group,
            tags=config.tags or None,
            config=subject.shown(),
            allow_val_change=True,
            settings=wandb.Settings(console="off"),
        )
        earlier = None
        with suppress(wandb.Error):  # it was deleted, or is another account's. In an outage, a new run fails too
            earlier = start(id=run_id, resume="must") if run_id else None
        self._run = earlier or start(id=secrets.token_hex(6))
        self.id, self._arrived = self._run.id, self._run.summary.get("_row", 0)
        # W&B's own step only rises, and a clip or a resumed run may come with an earlier env step.
        self._run.define_metric("step")
        self._run.define_metric("*", step_metric="step")

    def log(self, rows: Sequence[tuple[int, dict[str, float]]], sent: Sent) -> None:
        for number, (step, values) in enumerate(rows, sent.rows + 1):
            if number > self._arrived:
                self._run.log({**values, "step": step, "_row": number})

    def video(self, step: int, path: Path) -> None:
        self._run.log({"video": wandb.Video(str(path), format="gif"), "step": step})

    def finish(self, summary: Mapping[str, Any]) -> None:
        self._run.summary.update(dict(summary))
        self._run.finish(exit_code=int(summary["status"] not in ("finished", "pruned")))
