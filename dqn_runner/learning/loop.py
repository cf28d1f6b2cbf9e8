"""The loop. Every agent runs it, alone or as one of several workers."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dqn_runner import migrate
from dqn_runner.base.stream import Stream
from dqn_runner.envs.base import Progress
from dqn_runner.envs.spec import Episode, Spec
from dqn_runner.envs.timesteps import BEGAN
from dqn_runner.learning.collector import Collector
from dqn_runner.learning.learners import Learner, ReplayLearner
from dqn_runner.learning.mistakes import naming_own_classes
from dqn_runner.networks.network import Network
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.segments import SegmentLog
from dqn_runner.system.seeding import global_state, set_global_state
from dqn_runner.system.signals import Stop

PRELOAD_SAMPLE = 512  # steps of the traces that `network.normalize` starts from


class Finished(NamedTuple):
    step: int
    episode: Episode
    worker: int | None = None


class Trainer(Protocol):
    """What a run supervises: a `Loop`, or the server of several."""

    spec: Spec
    network: Network
    step: int

    @property
    def updates(self) -> int: ...

    @property
    def backend(self) -> str | None:
        """What makes the updates, once that is known."""

    def start(self) -> list[str]:
        """Begin from nothing, and return what there is to tell. A resumed run calls `load` instead."""

    def advance(self, until: int, stop: Stop, each_episode: bool = False) -> list[Finished]:
        """Train up to the first boundary at or past `until` or, with `each_episode`, past an episode's end.

        How a run is cut into such calls changes nothing.
        """

    def metrics(self) -> list[dict[str, float]]:
        """The rows to log now."""

    def wrapper_states(self) -> dict[str, Any]:
        """What an evaluation needs of the training envs' wrappers."""

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        """Write the replay's new segments. Returns all other state, and the checksum of each segment that it needs."""

    def load(
        self, state: Mapping[str, Any], replay_folder: Path | None, progress: Progress = lambda *_: None
    ) -> list[str]:
        """Returns a notice for each way in which the run cannot go on exactly."""


class Loop:
    def __init__(
        self,
        collector: Collector,
        learner: Learner,
        network: Network,
        streams: Mapping[str, Stream],
        preload: Callable[[], str] | None,
        path: str,
        acts_ahead: bool,
    ) -> None:
        """`streams` are the agent's and the network's. `preload` fills the replay of a new run, and says with what.

        `path` says how updates are computed, and why. With `acts_ahead`, the next actions are chosen before the
        updates that fell due are queued, so that those are drawn and made while the envs step.
        """
        self.collector, self.learner, self.network, self.streams = collector, learner, network, streams
        self.pool, self.spec, self._preload = collector.pool, collector.pool.spec, preload
        self.step, self.path, self._acts_ahead = 0, path, acts_ahead
        self._pretraining = learner.agent.pretraining() if preload else 0
        self._segments = SegmentLog(learner.memory.store) if isinstance(learner.memory, Replay) else None

    @property
    def updates(self) -> int:
        return self.learner.optimizer.updates

    @property
    def backend(self) -> str:
        return self.learner.updater.backend

    def start(self) -> list[str]:
        notes = [self._preload()] if self._preload else []
        if notes and self.collector.statistics and isinstance(replay := self.collector.memory, Replay) and len(replay):
            self.collector.statistics.observe(replay.sample(PRELOAD_SAMPLE, 0)[0].obs)
        self.collector.begin_episodes(range(self.pool.num_envs))
        return notes

    def advance(self, until: int, stop: Stop, each_episode: bool = False) -> list[Finished]:
        collector, learner, num_envs = self.collector, self.learner, self.pool.num_envs
        finished: list[Finished] = []
        with naming_own_classes(), learner.learning():
            while isinstance(learner, ReplayLearner) and self.updates < self._pretraining and not stop.signal:
                learner.pretrain()
            going = self.step < until and not stop.signal
            while going:
                ended = collector.collect(before := self.step)
                self.step = step = before + num_envs
                if ended:  # no two episodes share a step
                    finished += [
                        Finished(before + env + 1, episode) for env, episode in ended.items() if not episode.goes_on
                    ]
                going = step < until and not stop.signal and not (each_episode and finished)
                if self._acts_ahead:
                    collector.choose(step)
                    if going:
                        self.pool.start_step()
                if step >= learner.due:
                    learner.learn(before, step)
        return finished

    def metrics(self) -> list[dict[str, float]]:
        return [{**self.collector.metrics(self.step), **self.learner.metrics(self.step)}]

    def wrapper_states(self) -> dict[str, Any]:
        return self.pool.wrapper_states()

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        state = {
            "step": self.step,
            "envs": self.pool.state_dict(),
            "learner": {**self.learner.state_dict(), **self.collector.state_dict()},
            "replay": self._segments.save(replay_folder) if self._segments else None,
            "health": self.collector.health.state_dict(),
            "random": global_state(),
            "streams": {name: stream.rng.bit_generator.state for name, stream in self.streams.items()},
        }
        return state, self._segments.files if self._segments else {}

    def load(
        self, state: Mapping[str, Any], replay_folder: Path | None, progress: Progress = lambda *_: None
    ) -> list[str]:
        pool, collector, notices = self.pool, self.collector, []
        self.step, state = state["step"], migrate.loop(state)
        lost = pool.load_state_dict(state["envs"], progress)
        has_memory = self._segments is None or self._segments.load(state["replay"], replay_folder)
        self.learner.load_state_dict(state["learner"])
        collector.load_state_dict(state["learner"])
        collector.health.load_state_dict(state["health"], self.step)
        if not has_memory:
            notices.append("The checkpoint has no replay. It refills as training goes on, so this resume is not exact.")
            pool.steps.events[:] = BEGAN
            if self._preload and self.learner.agent.keeps_demos:
                self._preload()
        if lost:
            notices.append(
                f"{len(lost)} env(s) did not come back to the saved observation when replayed. Their episodes are "
                "closed as truncated, so this resume is not exact."
            )
        collector.begin_episodes(lost)
        set_global_state(state["random"])
        for name in self.streams.keys() & state["streams"].keys():
            self.streams[name].rng.bit_generator.state = state["streams"][name]
        return notices
