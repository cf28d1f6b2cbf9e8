"""`network.normalize`: keeping the inputs' statistics up with what training sees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Observations
from dqn_runner.networks.inputs import StandardisedInput
from dqn_runner.networks.network import Network

MOST_WAITING = 256  # observations; merging each by itself would cost more than a step does


class InputStatistics:
    def __init__(self, network: Network) -> None:
        self.inputs = [each for each in network.encoder.inputs if isinstance(each, StandardisedInput)]
        self._waiting: dict[str, list[np.ndarray]] = {each.name: [] for each in self.inputs}
        self._count = 0

    def observe(self, obs: Observations, step: int) -> None:
        """Early on, when each observation still moves the statistics, they are merged sooner."""
        for name, waiting in self._waiting.items():
            waiting.append(newest := obs[name][:, -1].copy())
        self._count += len(newest)
        if self._count >= min(step // 8, MOST_WAITING):
            for each in self.inputs:
                each.update(np.concatenate(self._waiting[each.name]))
                self._waiting[each.name].clear()
            self._count = 0

    def state_dict(self) -> dict[str, Any]:
        return {"count": self._count, "waiting": {name: np.array(rows) for name, rows in self._waiting.items()}}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._count, self._waiting = state["count"], {name: list(rows) for name, rows in state["waiting"].items()}
