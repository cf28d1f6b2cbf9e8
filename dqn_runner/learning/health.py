"""Noticing a run that is not learning, and saying once why that may be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dqn_runner.agents.c51 import C51
from dqn_runner.base.agent import Agent
from dqn_runner.config.schema import Config
from dqn_runner.envs.spec import Episode, Observations
from dqn_runner.errors import caution
from dqn_runner.learning.actors import Actor
from dqn_runner.learning.values import greedy, mask_of
from dqn_runner.networks.network import Network
from dqn_runner.replay.store import Store

EVERY = 1000  # steps between looks. They are fixed, as a look may draw noise
PATIENCE = 3000, 30_000  # half the run, within these steps
PROBES = 32  # observations that the policy is watched on
EPISODES = 20  # in the means of the first and of the latest returns


class Health:
    def __init__(self, config: Config, agent: Agent, actor: Actor, store: Store, network: Network) -> None:
        self._config, self._actor, self._store = config, actor, store
        steps = config.total_steps // config.distributed.workers
        self._patience = min(max(steps // 2, PATIENCE[0]), PATIENCE[1])
        self._patience_for_a_reward = max(min(steps // 10, 250_000), self._patience)  # a long run explores for longer
        # A steady cost makes untried actions look best, which explores by itself: that is given longer.
        self._patience_with_a_cost = max(min(steps * 4 // 5, 100_000), self._patience_for_a_reward)
        self._start = 0 if agent.uses_rollouts else config.agent.learning_starts
        # These learn from rewards that the env has not paid in this run.
        self._has_other_rewards = bool(
            config.buffer.her or config.buffer.learned_her or config.buffer.preload or config.init_from
        )
        self._bonus = config.bonus.weight * (config.bonus.name != "none")  # the most that a step gets
        self._has_values = config.agent.target is None and not (agent.samples_actions or agent.optimistic)
        self._network = network
        self._support = (
            (agent.config.v_min, agent.config.v_max) if isinstance(agent, C51) and not agent.finds_support else None
        )
        self.first_weights = self._some_weights()
        self.due = EVERY
        self.told = self.varied = self.ended = False
        self.first: list[float] = []
        self.latest: list[float] = []
        self.probes: Observations = {}
        self.actions: list[int] = []
        self.changed = 0  # the step at which the greedy actions last did

    def observe_episode(self, episode: Episode) -> None:
        self.ended = self.ended or not episode.truncated
        if not episode.goes_on:
            (self.first if len(self.first) < EPISODES else self.latest).append(episode.score)
        del self.latest[:-EPISODES]

    def look(self, step: int) -> None:
        store = self._store
        self.due = step + EVERY - step % EVERY
        if not self.varied:
            held = store.rows_between((store.written - min(store.size, EVERY)).clip(min=0), store.written)
            obs = store.observations(np.random.default_rng(step).choice(held, PROBES))
            known = self.probes or obs
            self.varied = any((obs[name] != known[name][0]).any() for name in obs)
            self.probes = obs
        if self.told or step < self._start or not self._config.agent.train_every:
            return
        values = self._actor.values(self.probes, np.zeros((PROBES, self._actor.state.shape[1]), np.float32))
        if (actions := greedy(values, mask_of(self.probes)).tolist()) != self.actions:
            self.actions, self.changed = actions, step
        if finding := self._outside_the_support(values):
            self.told = True
            caution(finding)
        elif finding := self._finding(step, values):
            self.told = True
            caution(f"This run may not be learning. {finding}")

    def _rewards(self) -> tuple[float, float]:
        """The lowest and the highest. In a game, each is also the opponent's loss."""
        lowest, highest = self._store.reward_range.tolist()
        return (min(lowest, -highest), max(highest, -lowest)) if self._config.env.game else (lowest, highest)

    def _some_weights(self) -> np.ndarray:
        trained = [each.detach().flatten()[:PROBES] for each in self._network.parameters() if each.requires_grad]
        return torch.cat(trained).cpu().numpy()

    def _outside_the_support(self, values: np.ndarray) -> str | None:
        """One reward is beyond what it can hold, or values press on an end that the rewards can pass."""
        if self._support is None:
            return None
        (low, high), gamma, best = self._support, self._config.agent.gamma, values.max(axis=1)
        (lowest, highest), near = self._rewards(), (high - low) / 50
        over = highest > high + near or (best.max() > high - near and highest + gamma * high > high + near / 50)
        under = lowest < low - near or (best.min() < low + near and lowest + gamma * low < low - near / 50)
        if not (over or under):
            return None
        return (
            f"Returns leave C51's support, from {low:g} to {high:g}, so its values are cut off there. The rewards run "
            f"from {lowest:.3g} to {highest:.3g}. Widen agent.v_min and agent.v_max, or set both to auto."
        )

    def _finding(self, step: int, values: np.ndarray) -> str | None:
        config, steps = self._config, step - self._start
        lowest, highest = self._rewards()
        if steps < PATIENCE[0] - EVERY:
            return None
        if self._has_values and not self._has_other_rewards and config.agent.gamma < 1 and (lowest or highest):
            low, high = (each / (1 - config.agent.gamma) for each in (min(lowest, 0), max(highest + self._bonus, 0)))
            if not low - (high - low) <= (q := float(values.max(axis=1).mean())) <= high + (high - low):
                return (
                    f"Its Q-values are near {q:.3g}, but the rewards seen allow returns only from {low:.3g} to "
                    f"{high:.3g}. Lower optimizer.lr, raise agent.target_every, or set network.layer_norm=true and "
                    "network.scale_values=true."
                )
        if step < self._patience:
            return None
        if not self.varied:
            return (
                f"Its input is constant: the observation has not changed in {step:,} steps. Check that the env returns "
                "its new state, and that no wrapper or cast flattens it."
            )
        if lowest == highest and not (highest and self.ended) and not (self._has_other_rewards or self._bonus):
            if step < (self._patience_with_a_cost if highest < 0 else self._patience_for_a_reward):
                return None
            return (
                f"No reward has been seen yet: each of {step:,} steps paid {highest:g}. Explore for longer "
                "(exploration.steps), shape the reward in env.train_wrappers, or use buffer=her if the env has goals."
            )
        if step - max(self.changed, self._start) >= self._patience * 2 // 3 and self._is_stuck(values):
            return (
                f"Its greedy policy has not changed since step {self.changed:,}, and returns are no better than at "
                "first. Check optimizer.lr, explore for longer (exploration.steps), or set network.normalize=true."
            )
        return None

    def _is_stuck(self, values: np.ndarray) -> bool:
        """A policy that was right from early on stands still too. But its weights have moved, and it sees its input."""
        if len(self.latest) < EPISODES or self._config.init_from or np.mean(self.latest) > np.mean(self.first):
            return False
        blind = not np.ptp(values, axis=0).any() and any(
            np.ptp(each * 1.0, axis=0).any() for each in self.probes.values()
        )
        return bool(blind or np.allclose(self._some_weights(), self.first_weights, rtol=0, atol=1e-3))

    def state_dict(self) -> dict[str, Any]:
        lowest, highest = self._store.reward_range.tolist()
        return {"lowest": lowest, "highest": highest, **self._findings()}

    def _findings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def load_state_dict(self, state: Mapping[str, Any] | None, step: int) -> None:
        """A checkpoint may have none, and the run has then been well for all that is known."""
        if state is None:
            self.told, self.due = True, step + EVERY
        else:
            vars(self).update({name: state[name] for name in self._findings() if name in state})
            self._store.reward_range[:] = state["lowest"], state["highest"]
