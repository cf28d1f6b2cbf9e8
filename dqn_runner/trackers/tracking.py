"""The callback that starts a tracker's follower, and waits for it at the end.

A client runs in a process of its own, where it cannot hold training up, draw from its random streams, take its signals
or bring it down.
"""

import importlib.util
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from dqn_runner.base.callback import Callback, Run
from dqn_runner.errors import missing_extra
from dqn_runner.storage.folder import RunFolder

PATIENCE = {"finished": 120, "pruned": 120}  # seconds to wait for the last uploads
_SHORT_PATIENCE = 15
_DEFAULTS = {  # the user's own values stand
    **{"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true", "WANDB_INIT_TIMEOUT": "20"},
    **{"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"},
}


class Tracking(Callback):
    def __init__(self, client: str, warn: Callable[[str], None]) -> None:
        if client not in sys.modules and importlib.util.find_spec(client) is None:
            raise missing_extra(client, f"tracker={client}")
        self._client, self._warn = client, warn
        self._process: subprocess.Popen[str] | None = None

    def on_start(self, run: Run) -> None:
        self.start(RunFolder(run.folder.absolute()))

    def on_end(self, run: Run, summary: dict[str, Any]) -> None:
        self.finish(PATIENCE.get(summary["status"], _SHORT_PATIENCE))

    def start(self, folder: RunFolder) -> None:
        self._folder = folder
        arguments = [self._client, str(folder.path), str(folder.metrics.stat().st_size)]
        home = Path(HydraConfig.get().runtime.cwd) if HydraConfig.initialized() else Path.cwd()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "dqn_runner.trackers.follower", *arguments],
                env={**_DEFAULTS, **os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
                cwd=home,  # the clients' own files stay out of the run's folder, under hydra.job.chdir too
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                text=True,
                errors="replace",
                start_new_session=True,
            )
        except OSError as error:
            self._give_up(f"it cannot start: {error.strerror}")
            return
        self._late = False
        self._listener = threading.Thread(target=self._listen, args=(self._process,), daemon=True)
        self._listener.start()

    def finish(self, seconds: float | None) -> None:
        if self._process is None or self._process.stdin is None:
            return
        self._process.stdin.close()
        self._listener.join(seconds)
        if self._listener.is_alive():
            self._late = True
            self._process.kill()
            self._listener.join()

    def _listen(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout is not None
        with process.stdout:
            cause = process.stdout.readline().strip()
        if cause:
            self._give_up(cause)
        if process.wait() and not cause:
            self._give_up("it did not answer in time" if self._late else f"its client ended with {process.returncode}")

    def _give_up(self, cause: str) -> None:
        self._warn(
            f"tracker={self._client} has stopped ({cause}). Nothing is lost: it is tried again until the run ends, "
            f"and after that by {self._folder.resume_command()}"
        )


def send_finished(folder: RunFolder, clients: Sequence[str], warn: Callable[[str], None]) -> None:
    for tracking in [Tracking(client, warn) for client in clients]:
        tracking.start(RunFolder(folder.path.absolute()))
        tracking.finish(None)
