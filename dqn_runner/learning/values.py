"""Action values for acting: NumPy in, NumPy out."""

from abc import ABC, abstractmethod

import numpy as np
import torch

from dqn_runner.base.agent import Agent
from dqn_runner.base.stream import to_device
from dqn_runner.envs.spec import ACTION_MASK, Observations
from dqn_runner.networks.network import Forward, Network


class Values(ABC):
    @abstractmethod
    def __call__(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray | None = None) -> np.ndarray:
        """`(batch, actions)` values. The recurrent `state` moves on one step, in place."""

    def greedy(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray) -> list[int]:
        return greedy(self(obs, state, risk_levels), obs.get(ACTION_MASK))


class TorchValues(Values):
    def __init__(self, agent: Agent, network: Network, stand_in: Forward | None = None) -> None:
        self._agent, self._network = agent, stand_in or network
        self._device = network.device
        self._resting = network.resting_modules() if network.training else []

    def __call__(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray | None = None) -> np.ndarray:
        for module in self._resting:
            module.training = False
        with torch.no_grad():
            inputs = {name: to_device(array, self._device) for name, array in obs.items()}
            outputs, after = self._network(inputs, to_device(state, self._device) if state.size else None)
            agent = self._agent
            values = agent.q_values(outputs) if risk_levels is None else agent.training_values(outputs, risk_levels)
        for module in self._resting:
            module.training = True
        if after is not None:
            state[:] = after.cpu().numpy()
        return values.cpu().numpy()


def greedy(values: np.ndarray, mask: np.ndarray | None) -> list[int]:
    """The best allowed action in each row. `mask` is the observation's own, of `(batch, 1, actions)`."""
    if len(values) == 1 and mask is None and values.size <= 64:  # Python is done before NumPy has started
        (row,) = values.tolist()
        return [row.index(max(row))]
    return (values if mask is None else np.where(mask[:, 0], values, -np.inf)).argmax(axis=1).tolist()


def random_action(rng: np.random.Generator, num_actions: int, mask: np.ndarray | None, row: int) -> int:
    if mask is None:
        return int(rng.random() * num_actions)
    allowed = np.flatnonzero(mask[row])
    return int(allowed[int(rng.random() * len(allowed))])
