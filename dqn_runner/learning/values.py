"""Action values for acting: NumPy in, NumPy out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.agent import Agent
from dqn_runner.base.stream import to_device
from dqn_runner.envs.spec import ACTION_MASK, Observations
from dqn_runner.networks.network import Forward, Network


class Values(ABC):
    @abstractmethod
    def __call__(self, obs: Observations, state: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        """`(batch, actions)` values. The recurrent `state` moves on one step, in place."""

    def greedy(self, obs: Observations, state: np.ndarray, contexts: np.ndarray) -> np.ndarray:
        """The next call may write over the result."""
        return greedy(self(obs, state, contexts), mask_of(obs))


class TorchValues(Values):
    def __init__(self, agent: Agent, network: Network, stand_in: Forward | None = None) -> None:
        self._agent, self._network = agent, stand_in or network
        self._device = network.device
        self._resting = network.resting_modules() if network.training else []

    def __call__(self, obs: Observations, state: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        inputs = {name: to_device(array, self._device) for name, array in obs.items()}
        values, after = self.on_device(inputs, to_device(state, self._device) if state.size else None, contexts)
        if after is not None:
            state[:] = after.cpu().numpy()
        return values.cpu().numpy()

    def on_device(self, obs: Mapping[str, Tensor], state: Tensor | None, contexts: Any) -> tuple[Tensor, Tensor | None]:
        agent = self._agent
        for module in self._resting:
            module.training = False
        try:
            with torch.no_grad():
                outputs, after = self._network(obs, state)
                values = agent.q_values(outputs) if contexts is None else agent.training_values(outputs, contexts)
                return values, after
        finally:
            for module in self._resting:
                module.training = True


def mask_of(obs: Observations) -> np.ndarray | None:
    """The allowed actions, of `(batch, actions)`."""
    return obs[ACTION_MASK][:, 0] if ACTION_MASK in obs else None


def greedy(values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """The best allowed action in each row."""
    return (values if mask is None else np.where(mask, values, -np.inf)).argmax(axis=1)


def random_actions(uniforms: np.ndarray, num_actions: int, mask: np.ndarray | None) -> np.ndarray:
    """An allowed action for each number in [0, 1), and each row of `mask`."""
    if mask is None:
        return (uniforms * num_actions).astype(np.int64)
    allowed_so_far = mask.cumsum(axis=1)
    return (allowed_so_far > (uniforms * allowed_so_far[:, -1])[:, None]).argmax(axis=1)
