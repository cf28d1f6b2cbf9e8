"""The loop. Every agent runs it, alone or as one of several workers."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Episode, Spec
from dqn_runner.learning.learners import Learner
from dqn_runner.networks.network import Network
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.segments import SegmentLog
from dqn_runner.system.seeding import global_state, set_global_state
from dqn_runner.system.signals import Stop


class Finished(NamedTuple):
    step: int
    episode: Episode
    worker: int | None = None


class Trainer(Protocol):
    """What a run supervises."""

    spec: Spec
    network: Network
    step: int

    @property
    def updates(self) -> int: ...

    def start(self) -> list[str]:
        """Begin from nothing, and return what there is to tell. A resumed run calls `load` instead."""

    def advance(self, until: int, stop: Stop) -> list[Finished]:
        """Train up to the first boundary at or past `until`. How a run is cut into such calls changes nothing."""

    def metrics(self) -> list[dict[str, float]]:
        """The rows to log now."""

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        """Write the replay's new segments. Returns all other state, and the checksum of each segment that it needs."""

    def load(self, state: Mapping[str, Any], replay_folder: Path | None) -> list[str]:
        """Returns a notice for each way in which the run cannot go on exactly."""


class Loop:
    def __init__(
        self, pool: EnvPool, learner: Learner, network: Network, preload: Callable[[], str] | None = None
    ) -> None:
        """`preload` fills the replay of a new run, and says with what."""
        self._preload = preload
        self.pool, self.learner, self.network, self.spec = pool, learner, network, pool.spec
        self.step = 0
        self._segments = SegmentLog(learner.memory.store) if isinstance(learner.memory, Replay) else None

    @property
    def updates(self) -> int:
        return self.learner.optimizer.updates

    def start(self) -> list[str]:
        notes = [self._preload()] if self._preload else []
        for env, frame in enumerate(self.pool.frames):
            self.learner.begin_episode(env, frame)
        return notes

    def advance(self, until: int, stop: Stop) -> list[Finished]:
        pool, learner, finished = self.pool, self.learner, []
        while self.step < until and not stop.signal:
            before = self.step
            actions = learner.act(pool.obs, before)
            steps = pool.step(actions)
            learner.observe(actions, steps)
            self.step = before + pool.num_envs
            learner.learn(before, self.step)
            for env, step in enumerate(steps):
                if step.episode is not None:
                    finished.append(Finished(before + env + 1, step.episode))  # no two episodes share a step
        return finished

    def metrics(self) -> list[dict[str, float]]:
        return [self.learner.metrics(self.step)]

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        state = {
            "step": self.step,
            "envs": self.pool.state_dict(),
            "learner": self.learner.state_dict(),
            "replay": self._segments.save(replay_folder) if self._segments else None,
            "random": global_state(),
        }
        return state, self._segments.files if self._segments else {}

    def load(self, state: Mapping[str, Any], replay_folder: Path | None) -> list[str]:
        pool, learner, notices = self.pool, self.learner, []
        self.step = state["step"]
        lost = pool.load_state_dict(state["envs"])
        has_memory = self._segments is None or self._segments.load(state["replay"], replay_folder)
        learner.load_state_dict(state["learner"])
        if not has_memory:
            notices.append("The checkpoint has no replay. It refills as training goes on, so this resume is not exact.")
            for env, frame in enumerate(pool.frames):
                learner.memory.begin(env, frame)
        if lost:
            notices.append(
                f"{len(lost)} env(s) did not come back to the saved observation when replayed. Their episodes are "
                "closed as truncated, so this resume is not exact."
            )
            for env in lost:
                learner.memory.end(env)
                learner.begin_episode(env, pool.frames[env])
        set_global_state(state["random"])
        return notices
