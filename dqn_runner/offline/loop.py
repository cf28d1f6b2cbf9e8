"""Training on logs: the learner and the replay, with no collector. A step is an update."""

import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import Config
from dqn_runner.envs.base import Progress
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError
from dqn_runner.learning.learners import ReplayLearner
from dqn_runner.learning.loop import Finished
from dqn_runner.learning.mistakes import naming_own_classes
from dqn_runner.learning.statistics import MEMORY, InputStatistics
from dqn_runner.networks.network import Network
from dqn_runner.offline.logs import Logs
from dqn_runner.offline.reading import read_logs, with_split
from dqn_runner.storage import archive
from dqn_runner.storage.checkpoints import Loaded
from dqn_runner.storage.files import checksum, sync_folder
from dqn_runner.system.seeding import global_state, set_global_state
from dqn_runner.system.signals import Stop


def open_logs(config: Config, spec: Spec | None, loaded: Loaded | None, say: Callable[[str], None]) -> Logs:
    """A resume takes the run's own copy, if it kept one."""
    saved = loaded.state["trainee"] if loaded else {}
    if loaded and loaded.replay and saved["copy"]:
        return Logs.from_dict(archive.read(loaded.replay / next(iter(saved["copy"]))))
    logs = with_split(read_logs(config, spec, say), config.data.holdout)
    if loaded and logs.digest() != saved["digest"]:
        raise InputError(f"data.path={config.data.path} has changed since the run began. Put it back, or start anew.")
    return logs


class OfflineLoop:
    def __init__(
        self, logs: Logs, learner: ReplayLearner, network: Network, streams: Mapping[str, Stream], path: str
    ) -> None:
        """The learner's replay is filled already."""
        self.logs, self.learner, self.network, self.streams = logs, learner, network, streams
        self.spec, self.step, self.path = logs.spec, 0, path
        self._copy: dict[str, str] = {}  # its file, with the checksum
        self._digest = logs.digest()

    @property
    def updates(self) -> int:
        return self.learner.optimizer.updates

    @property
    def backend(self) -> str:
        return self.learner.updater.backend

    def start(self) -> list[str]:
        store, statistics = self.learner.memory.store, InputStatistics(self.network)
        if statistics.samples:
            rows = np.random.default_rng(0).permutation(store.written.item())[:MEMORY]
            statistics.observe({name: store.frames[name].take(rows)[:, None] for name in statistics.samples})
        return []

    def advance(self, until: int, stop: Stop, each_episode: bool = False) -> list[Finished]:
        with naming_own_classes(), self.learner.learning():
            while self.step < until and not stop.signal:
                self.learner.make_round(1, self.step, self.step + 1)
                self.step += 1
        return []

    def metrics(self) -> list[dict[str, float]]:
        return [self.learner.metrics(self.step)]

    def wrapper_states(self) -> dict[str, Any]:
        return {}

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        if replay_folder is None:
            self._copy = {}
        elif not self._copy:
            replay_folder.mkdir(parents=True, exist_ok=True)
            archive.write(path := replay_folder / f"{0:012d}-{secrets.token_hex(4)}.npz", self.logs.to_dict())
            sync_folder(replay_folder)
            self._copy = {path.name: checksum(path)}
        replay = self.learner.memory
        state = {
            "step": self.step,
            "learner": self.learner.state_dict(),
            "memory": replay.state_dict(whole=False),
            "copy": self._copy,
            "digest": self._digest,
            "random": global_state(),
            "streams": {name: stream.rng.bit_generator.state for name, stream in self.streams.items()},
        }
        return state, self._copy

    def load(
        self, state: Mapping[str, Any], replay_folder: Path | None, progress: Progress = lambda *_: None
    ) -> list[str]:
        self.step, self._copy = state["step"], state["copy"] if replay_folder else {}
        self.learner.load_state_dict(state["learner"])
        self.learner.memory.load_state_dict(state["memory"])
        set_global_state(state["random"])
        for name, stream in self.streams.items():
            stream.rng.bit_generator.state = state["streams"][name]
        return []
