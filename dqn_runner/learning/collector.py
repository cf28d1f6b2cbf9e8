"""Playing: the actor chooses, the envs step, and the memory keeps what happened. Each takes arrays over the envs."""

from collections.abc import Mapping, Sequence
from typing import Any

from dqn_runner.envs.base import Pool
from dqn_runner.envs.spec import Episode
from dqn_runner.envs.timesteps import BEGAN
from dqn_runner.learning.actors import Actor
from dqn_runner.learning.health import Health
from dqn_runner.learning.statistics import InputStatistics
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.rollout import Rollout


class Collector:
    def __init__(
        self, pool: Pool, actor: Actor, memory: Replay | Rollout, statistics: InputStatistics | None, health: Health
    ) -> None:
        self.pool, self.actor, self.memory, self.statistics = pool, actor, memory, statistics
        self.health = health
        self._chosen = False  # the pool holds its next actions
        self._states = actor.state.copy() if actor.state.size else None  # the actor's, from before it chose them
        self._record = memory.recorder(pool.steps, actor.random, self._states)
        self._awaited: list[int] = []  # envs whose next episode begins a step after the last one ended

    def begin_episodes(self, envs: Sequence[int]) -> None:
        """Outside a step, after the pool has started these envs anew. Any actions chosen before are void."""
        self.memory.recorder(self.pool.steps)()
        if envs and self._chosen:
            self._chosen = False
            if self._states is not None:
                self.actor.state[:] = self._states
        self._awaited = [] if envs else self._awaited
        self.actor.begin_episodes(envs)

    def choose(self, step: int) -> None:
        """Choose the next actions. `collect` does so itself, unless this was called ahead of it."""
        pool = self.pool
        if step >= self.health.due:
            self.health.look(step)
        if self.statistics:
            self.statistics.observe(pool.obs)
        if self._states is not None:
            self._states[:] = self.actor.state
        pool.steps.actions[...] = self.actor.act(pool.obs, step)
        self._chosen = True

    def collect(self, step: int) -> Mapping[int, Episode]:
        """One step of every env. `step` is the run's count before it. Returns the episodes that ended, by env."""
        if not self._chosen:
            self.choose(step)
        self._chosen, steps = False, self.pool.steps
        self.pool.finish_step()
        self._record()
        if steps.episodes or self._awaited:
            for episode in steps.episodes.values():
                self.health.observe_episode(episode)
                self.actor.explorer.end_episode(episode.length)
            began = [env for env in steps.episodes if steps.events.item(env) & BEGAN]
            self.actor.begin_episodes(self._awaited + began)
            self._awaited = [] if began else list(steps.episodes)
        return steps.episodes

    def metrics(self, step: int) -> dict[str, float]:
        return {**self.actor.metrics(step), **self.memory.metrics()}

    def state_dict(self) -> dict[str, Any]:
        states = None if self._states is None else self._states.copy()
        return {
            "actor": self.actor.state_dict(),
            "memory": self.memory.state_dict(),
            "statistics": self.statistics and self.statistics.state_dict(),
            "awaited": list(self._awaited),
            "chosen": [self.pool.steps.actions.copy(), self.actor.random.copy(), states] if self._chosen else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.actor.load_state_dict(state["actor"])
        self.memory.load_state_dict(state["memory"])
        if self.statistics:
            self.statistics.load_state_dict(state["statistics"])
        self._chosen, self._awaited = state["chosen"] is not None, list(state["awaited"])
        if self._chosen:
            self.pool.steps.actions[:], self.actor.random[:], states = state["chosen"]
            if self._states is not None:
                self._states[:] = states
