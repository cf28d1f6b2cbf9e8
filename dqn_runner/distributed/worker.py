"""One worker: the ordinary trainer, run a round at a time. Ray makes an actor of it."""

import os
import socket
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dqn_runner.build import build_loop, build_pool
from dqn_runner.config.schema import Config
from dqn_runner.distributed import plan
from dqn_runner.distributed.messages import Report, Snapshot, saved_buffers
from dqn_runner.distributed.workspace import Workspace
from dqn_runner.errors import cautions_to
from dqn_runner.learning.device import configured, has_screens, pick_device, pick_threads
from dqn_runner.learning.loop import Finished
from dqn_runner.learning.schedules import crossed
from dqn_runner.networks.network import Network
from dqn_runner.system.signals import Stop


class Worker:
    """Its trainer's step is the worker's own count, and every schedule and period follows that."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._cleanup = ExitStack()
        self._scratch: Path | None = None

    def enter(self, workspace: Workspace) -> tuple[str, int]:
        """Returns the worker's machine and process."""
        workspace.enter(self._cleanup)
        return socket.gethostname(), os.getpid()

    def build(self, config: Config, first: Mapping[str, np.ndarray], learned: Any, neighbours: int) -> None:
        """`first` is the whole network's state, and `learned` that of the wrappers, if the run starts from another.

        `neighbours` counts the replays yet to be made on this machine.
        """

        def initialize(network: Network) -> None:
            network.load_state_dict({name: torch.tensor(array) for name, array in first.items()})

        seed = plan.worker_seed(config, self._index)
        self._round_steps = plan.round_steps(config)
        self._log_every = config.log_every and max(1, config.log_every // config.distributed.workers)
        pool = build_pool(config, seed, self._cleanup, learned)
        device = pick_device(config.device, pool.spec)
        threads = pick_threads(config, pool.spec, device)
        fixed_shapes, screens = not config.buffer.recurrent, has_screens(pool.spec)
        self._cleanup.enter_context(configured(device, threads, config.deterministic, fixed_shapes, screens))
        self.trainer = build_loop(config, seed, pool, device, self._cleanup, initialize, self._index)
        self._network = self.trainer.learner.weights, saved_buffers(self.trainer.network)
        if neighbours > 1:
            plan.check_memory(config, pool, self.trainer.network, neighbours)

    def start(self, state: Mapping[str, Any] | None, replay_folder: Path | None) -> list[str]:
        """From nothing, or from a saved state. Returns what there is to tell."""
        return self.trainer.start() if state is None else self.trainer.load(state, replay_folder)

    def catch_up(self, snapshot: Snapshot) -> None:
        """A replacement's target network is as old as its checkpoint, and would drag the others back."""
        snapshot.write_to(*self._network)
        if (learner := self.trainer.learner).target is not None:
            learner.target.follow(learner.weights)

    def run_round(self, snapshot: Snapshot, most_steps: int | None) -> Report:
        trainer = self.trainer
        before, updates = trainer.step, trainer.updates
        steps = self._round_steps - before % self._round_steps
        snapshot.write_to(*self._network)
        warnings: list[str] = []
        with cautions_to(warnings.append):
            ended = trainer.advance(before + min(steps, most_steps or steps), Stop())
            rows = trainer.metrics() if crossed(before, trainer.step, self._log_every) else []
        finished = [Finished(step - before, episode, self._index) for step, episode, _ in ended]
        rows = [{"worker": self._index, "worker_step": trainer.step, **row} for row in rows]
        trained = Snapshot.of(*self._network)
        counts = trainer.step - before, trainer.updates - updates
        states = None if self._index else trainer.wrapper_states()
        return Report(self._index, trained, *counts, finished, rows, states, warnings, trainer.backend)

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        state, segments = self.trainer.save(replay_folder)
        return _on_cpu(state), segments

    def scratch(self) -> Path:
        """A folder on this machine, through which segments pass where the run's folder is out of reach."""
        if self._scratch is None:
            self._scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dqn-replay-")))
        return self._scratch

    def put_segment(self, name: str, content: bytes) -> None:
        (self.scratch() / name).write_bytes(content)

    def get_segment(self, name: str) -> bytes:
        return (self.scratch() / name).read_bytes()

    def clear_scratch(self) -> None:
        for path in self.scratch().iterdir():
            path.unlink()

    def close(self) -> None:
        self._cleanup.close()


def _on_cpu(value: Any) -> Any:
    """The server may have no GPU."""
    if isinstance(value, torch.Tensor):
        return value.cpu()
    if isinstance(value, Mapping):
        return {key: _on_cpu(item) for key, item in value.items()}
    return [_on_cpu(item) for item in value] if isinstance(value, list) else value
