"""A policy as one module: from the env's own arrays to Q-values."""

import numpy as np
import torch
from torch import Tensor, nn

from dqn_runner.base.agent import Agent
from dqn_runner.envs.spec import Field, Spec
from dqn_runner.errors import InputError
from dqn_runner.export.wrappers import Normaliser
from dqn_runner.networks.network import Network


class Graph(nn.Module):
    def __init__(self, spec: Spec, agent: Agent, network: Network, normaliser: Normaliser | None) -> None:
        super().__init__()
        if texts := [field.name for field in spec.inputs if field.kind == "text"]:
            raise InputError(
                f"The observation '{texts[0]}' is text, whose words are hashed in Python, so ONNX cannot take it. "
                "Use load_policy, or train on an env that gives it as numbers."
            )
        self.fields, self.network, self._q_values = spec.inputs, network, agent.q_values
        self._normaliser = normaliser
        self._dtypes = [normaliser.dtype if normaliser else field.source_dtype for field in self.fields]
        recurrent = network.state_size > 0
        self.output_names = ["q_values", *["next_state"] * recurrent]
        taken = [*self.output_names, *["state"] * recurrent]
        names = [field.name if field.path else "obs" for field in self.fields]
        self.input_names = [*(f"obs/{name}" if name in taken else name for name in names), *["state"] * recurrent]

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        if self._normaliser:
            mean, deviation = (torch.tensor(each) for each in self._normaliser[:2])
            inputs = [((inputs[0] - mean) / deviation).float(), *inputs[1:]]
        obs = {field.name: _stored(field, given) for field, given in zip(self.fields, inputs, strict=False)}
        outputs, state = self.network(obs, inputs[-1] if self.network.state_size else None)
        return (self._q_values(outputs), *([] if state is None else [state]))

    def example(self, batch: int) -> list[np.ndarray]:
        rng, size = np.random.default_rng(batch), self.network.state_size
        state = [rng.uniform(-1, 1, (batch, size)).astype(np.float32)] if size else []
        arrays = [_example(field, batch, rng) for field in self.fields]
        if self._normaliser:
            arrays = [arrays[0] * self._normaliser.deviation + self._normaliser.mean]
        return [
            *(array.astype(dtype or array.dtype) for array, dtype in zip(arrays, self._dtypes, strict=True)),
            *state,
        ]


def _stored(field: Field, given: Tensor) -> Tensor:
    """What `Codec` and `FrameStack` make of it: `(batch, stack, *field.shape)`."""
    given = given.long() if field.kind in ("categorical", "codes") else given.to(getattr(torch, field.dtype))
    if field.channels_last:
        given = given.reshape(-1, field.stack, *field.source_shape).movedim(-1, -3)
    stored = given.reshape(-1, field.stack, *field.shape)
    return stored - torch.tensor(field.starts) if field.starts else stored


def _example(field: Field, batch: int, rng: np.random.Generator) -> np.ndarray:
    shape = (batch, *[field.stack] * (field.stack > 1), *field.source_shape)
    if field.sizes:
        dtype = np.int64 if field.kind == "categorical" or field.starts else field.dtype
        starts = np.reshape(field.starts, field.source_shape) if len(field.starts) > 1 else sum(field.starts)
        return (rng.integers(min(field.sizes), size=shape) + starts).astype(dtype)
    return rng.uniform(0, max(field.scale, 2), shape).astype(field.dtype)
