"""What the loop drives: an actor, a memory, and the updates that are due."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from dqn_runner.config.schema import AgentConfig
from dqn_runner.envs.spec import Frame, Observations, Step
from dqn_runner.learning.actors import Actor
from dqn_runner.learning.gradient import Gradient
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.learning.schedules import crossed
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.rollout import Rollout


class Learner(ABC):
    memory: Replay | Rollout

    def __init__(self, actor: Actor, weights: Weights, gradient: Gradient, optimizer: Optimizer) -> None:
        self.actor, self.weights, self.gradient, self.optimizer = actor, weights, gradient, optimizer
        self._no_states = [None] * actor.num_envs
        self._states: Any = self._no_states
        # Sums since the last log. They stay on the device, so that no update waits for it.
        self._loss: Any = 0.0
        self._q: Any = 0.0
        self._norm: Any = 0.0
        self._count = 0

    def begin_episode(self, env: int, frame: Frame) -> None:
        self.memory.begin(env, frame)
        self.actor.begin_episode(env)

    def act(self, obs: Observations, step: int) -> list[int]:
        self._states = self.actor.state.copy() if self.actor.state.size else self._no_states
        return self.actor.act(obs, step)

    def observe(self, actions: Sequence[int], steps: Sequence[Step]) -> None:
        for env, step in enumerate(steps):
            self.memory.add(env, actions[env], step, self._states[env])
            if step.episode is not None:
                self.actor.begin_episode(env)

    @abstractmethod
    def learn(self, before: int, step: int) -> None:
        """Do whatever fell due as the run went from `before` to `step`."""

    def _update(self, batch: Batch[np.ndarray], step: int) -> Any:
        loss, q, errors = self.gradient(batch)
        self._norm += self.optimizer.step(step)
        self._loss += loss
        self._q += q
        self._count += 1
        return errors

    def metrics(self, step: int) -> dict[str, float]:
        """The current state, and means over the updates since the last call."""
        values = {**self.actor.metrics(step), **self.memory.metrics()}
        if self._count:
            sums = {"loss": self._loss, "q_mean": self._q, "grad_norm": self._norm}
            values |= {name: float(total) / self._count for name, total in sums.items()}
            values["learning_rate"] = self.optimizer.learning_rate(step)
        self._loss = self._q = self._norm = 0.0
        self._count = 0
        return values

    def state_dict(self) -> dict[str, Any]:
        return {
            "online": self.weights.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "actor": self.actor.state_dict(),
            "memory": self.memory.state_dict(),
            "sums": [float(self._loss), float(self._q), float(self._norm), self._count],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.weights.load_state_dict(state["online"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.actor.load_state_dict(state["actor"])
        self.memory.load_state_dict(state["memory"])
        self._loss, self._q, self._norm, self._count = state["sums"]


class OffPolicyLearner(Learner):
    memory: Replay

    def __init__(
        self,
        actor: Actor,
        weights: Weights,
        gradient: Gradient,
        optimizer: Optimizer,
        replay: Replay,
        target: Weights,
        config: AgentConfig,
    ) -> None:
        super().__init__(actor, weights, gradient, optimizer)
        self.memory, self.target, self.config = replay, target, config
        self._due = 0  # nothing falls due before this step

    def learn(self, before: int, step: int) -> None:
        if step < self._due:
            return
        config, replay = self.config, self.memory
        if len(replay):
            for _ in range(config.updates * crossed(max(before, config.learning_starts), step, config.train_every)):
                batch, keys = replay.sample(config.batch_size, step)
                errors = self._update(batch, step)
                if replay.config.prioritized:
                    replay.update_priorities(keys, errors.cpu().numpy() if torch.is_tensor(errors) else errors)
        for _ in range(crossed(before, step, config.target_every)):
            self.target.follow(self.weights, config.target_tau)
        train, target = config.train_every or 1, config.target_every or 1
        self._due = step + min(train - step % train, target - step % target)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "target": self.target.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.target.load_state_dict(state["target"])
        self._due = 0


class OnPolicyLearner(Learner):
    memory: Rollout

    def __init__(
        self, actor: Actor, weights: Weights, gradient: Gradient, optimizer: Optimizer, rollout: Rollout
    ) -> None:
        super().__init__(actor, weights, gradient, optimizer)
        self.memory = rollout

    def learn(self, before: int, step: int) -> None:
        if self.memory.full:
            self._update(self.memory.take(), step)
