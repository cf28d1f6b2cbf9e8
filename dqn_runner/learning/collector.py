"""Playing: the actor chooses, the envs step, and the memory keeps what happened."""

from collections.abc import Mapping
from typing import Any

from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Episode
from dqn_runner.learning.actors import Actor
from dqn_runner.learning.health import Health
from dqn_runner.learning.statistics import InputStatistics
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.rollout import Rollout


class Collector:
    def __init__(
        self, pool: EnvPool, actor: Actor, memory: Replay | Rollout, statistics: InputStatistics | None, health: Health
    ) -> None:
        self.pool, self.actor, self.memory, self.statistics = pool, actor, memory, statistics
        self.health = health
        self._no_states = None if actor.state.size else [None] * pool.num_envs

    def begin_episode(self, env: int) -> None:
        self.memory.begin(env, self.pool.frame(env))
        self.actor.begin_episode(env)

    def collect(self, step: int) -> list[tuple[int, Episode]]:
        """One step of every env. `step` is the run's count before it. Returns the episodes that ended, by env."""
        actor, pool, health, ended = self.actor, self.pool, self.health, []
        if step >= health.due:
            health.look(step, self.memory.store)
        if self.statistics:
            self.statistics.observe(pool.obs, step)
        states: Any = self._no_states or actor.state.copy()
        actions = actor.act(pool.obs, step)
        for env, result in enumerate(pool.step(actions)):
            self.memory.add(env, actions[env], result, states[env])
            if not health.lowest <= result.reward <= health.highest:
                health.observe_reward(result.reward)
            if result.episode is not None:
                health.observe_episode(result.episode)
                actor.begin_episode(env)
                ended.append((env, result.episode))
        return ended

    def metrics(self, step: int) -> dict[str, float]:
        return {**self.actor.metrics(step), **self.memory.metrics()}

    def state_dict(self) -> dict[str, Any]:
        statistics = self.statistics and self.statistics.state_dict()
        return {"actor": self.actor.state_dict(), "memory": self.memory.state_dict(), "statistics": statistics}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.actor.load_state_dict(state["actor"])
        self.memory.load_state_dict(state["memory"])
        if self.statistics:
            self.statistics.load_state_dict(state["statistics"])
