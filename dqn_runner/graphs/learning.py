"""Stand-ins for `Updater` and `TorchValues`, which they fall back on."""

from collections.abc import Mapping
from functools import partial

import numpy as np
from torch import Tensor

from dqn_runner.base.agent import Agent
from dqn_runner.envs.spec import Observations
from dqn_runner.graphs.graph import Graph, Results
from dqn_runner.graphs.padding import padded
from dqn_runner.graphs.trial import Trial
from dqn_runner.learning.gradient import Autograd
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.learning.updater import Outcome, Updater
from dqn_runner.learning.values import TorchValues
from dqn_runner.networks.network import Network
from dqn_runner.replay.batch import Batch, Grid, under
from dqn_runner.replay.buffer import Layout

# Kernels that add in any order differ a little from call to call, and more so in bfloat16.
TOLERANCE, AMP_TOLERANCE = 1e-3, 2e-2

_OBS, _MORE, _METRIC = "obs ", "column ", "metric "
_COLUMNS = ("actions", "returns", "discounts", "weights")


class GraphedUpdater(Updater):
    """One copy to the device, and one graph: gather, loss, backward, clip, step."""

    gradient: Autograd

    def __init__(self, gradient: Autograd, optimizer: Optimizer, backend: str, size: int, layout: Layout) -> None:
        """`backend` is what it falls back on. No batch has more than `size` steps."""
        super().__init__(gradient, optimizer, backend)
        self._size, self._layout, networks = size, layout, gradient.networks
        trial = partial(Trial, gradient.agent, (networks.online, networks.target), optimizer)
        tolerance = AMP_TOLERANCE if networks.amp else TOLERANCE
        self._graph = Graph("The update", self._work, networks.device, trial, tolerance)

    @property
    def backend(self) -> str:
        return super().backend if self._graph.failed else "cuda_graphs"

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Outcome:
        if self._graph.failed or (found := self._graph(self._arrays(batch, step))) is None:
            return super().__call__(batch, step)
        self.optimizer.updates += 1
        errors = found["error"][: len(batch.actions)] if found["error"].ndim else found["error"]
        return found["loss"], found["mean value"], errors, under(_METRIC, found), found["gradient norm"]

    def _arrays(self, batch: Batch[np.ndarray], step: int) -> dict[str, np.ndarray]:
        batch = padded(batch, self._size, self._layout)
        arrays = {_OBS + name: array for name, array in batch.obs.items()} | dict(
            zip(_COLUMNS, batch[1:5], strict=True)
        )
        arrays |= {_MORE + name: array for name, array in (batch.columns or {}).items()}
        if batch.sequences is not None:
            arrays |= batch.sequences._asdict()
        if batch.real is not None:
            arrays["real"] = batch.real
        return {**arrays, "step": np.array(step), "schedule": self.optimizer.schedule(step)}

    def _work(self, sent: Mapping[str, Tensor]) -> Results:
        grid = Grid(*(sent[name] for name in Grid._fields)) if "state" in sent else None
        columns = {name: sent[name] for name in _COLUMNS}
        batch = Batch(under(_OBS, sent), **columns, sequences=grid, real=sent.get("real"), columns=under(_MORE, sent))
        loss, q, errors, metrics = self.gradient.on_device(batch, sent["step"])
        norm = self.optimizer.apply(*sent["schedule"])
        results = {
            "loss": loss,
            "mean value": q,
            "error": errors,
            "gradient": self.gradient.flat,
            "gradient norm": norm,
        }
        return results | {_METRIC + name: value for name, value in metrics.items()}


class GraphedValues(TorchValues):
    def __init__(self, agent: Agent, network: Network) -> None:
        super().__init__(agent, network)
        self._graph = Graph("Acting", self._work, network.device, partial(Trial, agent, [network]), TOLERANCE)

    def __call__(self, obs: Observations, state: np.ndarray, contexts: np.ndarray | None = None) -> np.ndarray:
        arrays = {_OBS + name: array for name, array in obs.items()}
        if state.size:
            arrays["state"] = state
        if contexts is not None:
            arrays["attitudes"] = contexts
        if (found := self._graph(arrays)) is None:
            return super().__call__(obs, state, contexts)
        if state.size:
            state[:] = found["state"].cpu().numpy()
        return found["value"].cpu().numpy()

    def _work(self, sent: Mapping[str, Tensor]) -> Results:
        values, state = self.on_device(under(_OBS, sent), sent.get("state"), sent.get("attitudes"))
        return {"value": values, "state": state}
