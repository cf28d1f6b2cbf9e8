"""How training episodes choose their actions."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from dqn_runner.base.agent import Agent
from dqn_runner.base.explorer import Explorer
from dqn_runner.base.losses import masked
from dqn_runner.base.stream import to_device
from dqn_runner.config.schema import ExplorationConfig
from dqn_runner.envs.spec import ACTION_MASK, Observations
from dqn_runner.learning.explorers import EpsilonGreedy
from dqn_runner.learning.mistakes import checked_actions
from dqn_runner.learning.schedules import Schedule, crossed
from dqn_runner.learning.values import Values, greedy, mask_of
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.storage.metrics import check_own_name
from dqn_runner.system.plain import plain_copy
from dqn_runner.system.targets import class_name, is_users


class Actor:
    """Hands the network's values to an explorer, and keeps what lasts for an episode."""

    def __init__(
        self, agent: Agent, values: Values, explorer: Explorer, shape: tuple[int, int, int], rng: np.random.Generator
    ) -> None:
        """`shape` is the number of envs, of actions, and of entries in the recurrent state."""
        self.agent, self.values, self.explorer, self.rng = agent, values, explorer, rng
        self.num_envs, self.num_actions, state_size = shape
        self.state = np.zeros((self.num_envs, state_size), np.float32)
        self.contexts = np.zeros(self.num_envs)  # each episode's `draw_attitude`
        self.random = np.zeros(self.num_envs, bool)  # whose latest action was not the policy's
        self._is_own = is_users(explorer)

    def begin_episodes(self, envs: Sequence[int]) -> None:
        for env in envs:
            self._begin_episode(env)

    def _begin_episode(self, env: int) -> None:
        self.state[env] = 0
        self.contexts[env] = self.agent.draw_attitude(self.rng)

    def act(self, obs: Observations, step: int) -> np.ndarray:
        return self._explore(self.values(obs, self.state, self.contexts), mask_of(obs), step)

    def _explore(self, values: np.ndarray, mask: np.ndarray | None, step: int) -> np.ndarray:
        if self._is_own:
            found = self.explorer.act(values.copy(), mask if mask is None else mask.copy(), step, self.rng)
            actions = checked_actions(found, values.shape, mask, self.explorer)
        else:
            actions = self.explorer.act(values, mask, step, self.rng)
        if self.explorer.strays:
            envs = np.arange(len(values))
            np.less(values[envs, actions], values[envs, greedy(values, mask)], out=self.random)
        return actions

    def metrics(self, step: int) -> dict[str, float]:
        found = self.explorer.metrics(step)
        for name in found.keys() - {"epsilon"}:
            check_own_name(name, f"{class_name(self.explorer)}.metrics")
        return {name: float(value) for name, value in found.items() if math.isfinite(value)}

    def state_dict(self) -> dict[str, Any]:
        return {
            "rng": self.rng.bit_generator.state,
            "state": self.state.copy(),
            "attitudes": self.contexts.copy(),
            "explorer": plain_copy(self.explorer.state_dict(), self.explorer),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.rng.bit_generator.state = state["rng"]
        self.state[:], self.contexts[:] = state["state"], state["attitudes"]
        if state["explorer"] is not None:
            self.explorer.load_state_dict(state["explorer"])


class EpsilonActor(Actor):
    """Acts as `Actor` would, but runs the network only if some env needs it, and fuses the argmax with it."""

    explorer: EpsilonGreedy

    def act(self, obs: Observations, step: int) -> np.ndarray:
        exploring = self.explorer.draw(self.random, step, self.rng)
        if exploring < self.num_envs or self.state.size:
            actions = self.values.greedy(obs, self.state, self.contexts)
        else:
            actions = np.empty(self.num_envs, np.int64)
        if exploring:
            self.explorer.randomised(actions, self.random, self.num_actions, mask_of(obs), self.rng)
        return actions


class ParameterNoiseActor(Actor):
    """Plays each episode greedily on θ̃ = θ + N(0, σ²), drawn at its start (Plappert et al., 2018).

    σ adapts until a perturbation moves the softmax of Q as far as epsilon-greedy would move a greedy policy.
    """

    GROWTH, HISTORY = 1.01, 32

    def __init__(
        self,
        agent: Agent,
        make_values: Callable[[Network, Weights], Values],
        explorer: Explorer,
        shape: tuple[int, int, int],
        rng: np.random.Generator,
        epsilon: Schedule,
        network: Network,
        weights: Weights,
        config: ExplorationConfig,
    ) -> None:
        super().__init__(agent, make_values(network, weights), explorer, shape, rng)
        self.epsilon, self.sigma, self._adapt_every = epsilon, config.sigma, config.adapt_every
        self._online = weights
        copies = [copy.deepcopy(network) for _ in range(self.num_envs + 1)]  # the last one measures the noise
        self._weights = [Weights(perturbed) for perturbed in copies]
        self._perturbed = list(map(make_values, copies, self._weights))
        layers = [layer for layer in (*network.dense, *network.head.modules()) if isinstance(layer, nn.Linear)]
        dense = {id(parameter) for layer in layers for parameter in layer.parameters()}
        self._noisy = [i for i, parameter in enumerate(weights.parameters) if id(parameter) in dense]
        self._recent: list[tuple[Observations, np.ndarray]] = []

    def _begin_episode(self, env: int) -> None:
        super()._begin_episode(env)
        self._perturb(env)

    def _perturb(self, index: int) -> None:
        weights = self._weights[index]
        weights.follow(self._online)
        for i in self._noisy:
            parameter = weights.parameters[i].data
            noise = self.rng.standard_normal(parameter.shape, np.float32)
            parameter.add_(to_device(noise, parameter.device), alpha=self.sigma)

    def act(self, obs: Observations, step: int) -> np.ndarray:
        if len(self._recent) * self.num_envs < self.HISTORY:
            self._recent.append(({name: array.copy() for name, array in obs.items()}, self.state.copy()))
        for _ in range(crossed(step, step + self.num_envs, self._adapt_every)):
            self._adapt(step)
        if crossed(step, step + self.num_envs, self._adapt_every):
            self._recent.clear()
        rows = [slice(env, env + 1) for env in range(self.num_envs)]
        values = [
            perturbed({name: array[row] for name, array in obs.items()}, self.state[row], self.contexts[row])
            for perturbed, row in zip(self._perturbed, rows, strict=False)
        ]
        return self._explore(np.concatenate(values), mask_of(obs), step)

    def _adapt(self, step: int) -> None:
        self._perturb(-1)
        obs = {name: np.concatenate([seen[name] for seen, _ in self._recent]) for name in self._recent[0][0]}
        state = np.concatenate([state for _, state in self._recent])
        mask = torch.from_numpy(obs[ACTION_MASK][:, 0]) if ACTION_MASK in obs else None
        log_p, log_q = (
            masked(torch.from_numpy(values(obs, state.copy())), mask).log_softmax(dim=1)
            for values in (self.values, self._perturbed[-1])
        )
        distance = float((log_p.exp() * (log_p - log_q)).sum(dim=1).mean())
        epsilon = self.epsilon(step)
        threshold = -math.log(1 - epsilon + epsilon / self.num_actions)
        self.sigma *= self.GROWTH if distance < threshold else 1 / self.GROWTH

    def metrics(self, step: int) -> dict[str, float]:
        return {"epsilon": self.epsilon(step), **super().metrics(step), "noise_scale": self.sigma}

    def state_dict(self) -> dict[str, Any]:
        perturbed = [weights.state_dict() for weights in self._weights[:-1]]
        return {**super().state_dict(), "sigma": self.sigma, "perturbed": perturbed, "recent": list(self._recent)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.sigma, self._recent = state["sigma"], [(obs, core) for obs, core in state["recent"]]
        for weights, saved in zip(self._weights[:-1], state["perturbed"], strict=True):
            weights.load_state_dict(saved)
