"""MLflow."""

import getpass
import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from omegaconf import OmegaConf

from dqn_runner.config.keys import flatten
from dqn_runner.trackers.client import Sent, Subject

_ENDS = {"finished": "FINISHED", "pruned": "FINISHED", "failed": "FAILED"}


class Tracker:
    queues = False

    def __init__(self, subject: Subject, run_id: str | None) -> None:
        self._subject, tracker = subject, subject.config.tracker
        # Jobs that start together would each make the store's tables, the experiment and their parent.
        with FileLock(Path(tempfile.gettempdir(), f"dqn-runner-mlflow-{getpass.getuser()}.lock"), timeout=300):
            self._client = MlflowClient(tracker.uri)
            run = self._earlier(run_id) or self._new()
        self.id = run.info.run_id
        self._client.update_run(self.id, status="RUNNING", name=subject.name)
        settings = {_key(key): str(value)[:5000] for key, value in flatten(subject.shown()).items()}
        first = run.data.params  # they cannot change, so a resume's changes are tags
        changed = {
            key: value
            for key, value in settings.items()
            if first.get(key, value) != value or f"now.{key}" in run.data.tags
        }
        self._client.log_batch(
            self.id,
            params=[Param(key, value) for key, value in settings.items() if key not in first],
            tags=[
                *(RunTag(f"now.{key}", value) for key, value in changed.items()),
                *(RunTag(_key(tag), "true") for tag in subject.config.tags),
            ],
        )

    def _earlier(self, run_id: str | None) -> Any:
        try:
            run = self._client.get_run(run_id) if run_id else None
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run and run.info.lifecycle_stage == "active" else None

    def _new(self) -> Any:
        client, group = self._client, self._subject.group
        project = self._subject.config.tracker.project or os.environ.get("MLFLOW_EXPERIMENT_NAME", "dqn-runner")
        if not client.get_experiment_by_name(project):
            try:
                client.create_experiment(project)
            except MlflowException:  # a job on another node may have been quicker
                if not client.get_experiment_by_name(project):
                    raise
        experiment = client.get_experiment_by_name(project).experiment_id
        if group is None:
            return client.create_run(experiment)
        mark = _key(group)
        search = partial(client.search_runs, [experiment], f"tags.parent_of = '{mark}'", order_by=["start_time ASC"])
        if not (parents := search()):
            client.set_terminated(
                own := client.create_run(experiment, tags={"parent_of": mark}, run_name=group).info.run_id
            )
            if (parents := search())[0].info.run_id != own:  # of those that nodes made at once, the first stands
                client.delete_run(own)
        return client.create_run(experiment, tags={"group": group, "mlflow.parentRunId": parents[0].info.run_id})

    def log(self, rows: Sequence[tuple[int, dict[str, float]]], sent: Sent) -> None:
        """MLflow merges equal values of one step and one time: so each row has its own time, and keeps it."""
        metrics = [
            Metric(_key(key), float(value), sent.since + i, step)
            for i, (step, values) in enumerate(rows)
            for key, value in values.items()
        ]
        self._client.log_batch(self.id, metrics)

    def video(self, step: int, path: Path) -> None:
        self._client.log_artifact(self.id, str(path), "videos")

    def finish(self, summary: Mapping[str, Any]) -> None:
        numbers = {f"final/{key}": value for key, value in summary.items() if isinstance(value, int | float)}
        self.log([(summary.get("steps", 0), numbers)], Sent(since=int(time.time() * 1000)))
        self._client.set_tag(self.id, "status", summary["status"])
        self._client.set_terminated(self.id, _ENDS.get(summary["status"], "KILLED"))
        self._client.log_text(self.id, OmegaConf.to_yaml(self._subject.shown()), "config.yaml")
        self._client.log_dict(self.id, dict(summary), "summary.json")


def _key(name: str) -> str:
    """In the characters that MLflow takes."""
    return re.sub(r"[^\w. /-]|^[./]|/$|(?<=[./])[./]", "_", name)[:240]
