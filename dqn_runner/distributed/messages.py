"""What passes between the server and a worker in a round."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn_runner.learning.loop import Finished
from dqn_runner.networks.weights import Weights


class Snapshot(NamedTuple):
    """A network's changing state. Its arrays are never written to."""

    flat: np.ndarray
    statistics: list[np.ndarray]  # such as batch norm's: copied, never averaged

    @classmethod
    def of(cls, weights: Weights, buffers: list[torch.Tensor]) -> "Snapshot":
        flat, *statistics = (tensor.to("cpu", copy=True).numpy() for tensor in (weights.flat, *buffers))
        return cls(flat, statistics)

    def write_to(self, weights: Weights, buffers: list[torch.Tensor]) -> None:
        for tensor, array in zip((weights.flat, *buffers), (self.flat, *self.statistics), strict=True):
            if tensor.is_cpu:
                np.copyto(tensor.numpy(), array)
            else:
                tensor.copy_(torch.tensor(array))  # PyTorch will not wrap Ray's read-only arrays


class Report(NamedTuple):
    """One round of one worker."""

    worker: int
    trained: Snapshot
    steps: int
    updates: int
    finished: list[Finished]  # their steps count from the round's start
    metrics: list[dict[str, float]]
    wrapper_states: dict[str, Any] | None = None  # from the first worker alone
    warnings: Sequence[str] = ()
    backend: str | None = None


def saved_buffers(network: torch.nn.Module) -> list[torch.Tensor]:
    saved = network.state_dict()
    return [buffer for name, buffer in network.named_buffers() if name in saved]
