"""`bonus=rnd`: a reward for reaching observations that are new (Burda et al., 2019).

A predictor learns what a fixed random network makes of each observation, and the bonus is its error. It is worked out
when a step is sampled, so an old step's bonus fades as the predictor catches up. A step that changes nothing
in view gets none: the bonus of a new place would otherwise pay for standing in it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from dqn_runner.base.stream import to_device
from dqn_runner.config.schema import BonusConfig
from dqn_runner.envs.spec import DESIRED_GOAL, Spec
from dqn_runner.errors import InputError
from dqn_runner.networks.convolutions import SCREEN, make_convolutions
from dqn_runner.networks.inputs import make_input
from dqn_runner.replay.store import Store
from dqn_runner.replay.windows import Windows

CLIP, GAMMA = 5.0, 0.99


class Moments(nn.Module):
    """The mean and the deviation of all rows so far."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, size in (("count", ()), ("mean", shape), ("variance", shape)):
            self.register_buffer(name, torch.zeros(size))

    def observe(self, rows: Tensor) -> None:
        share = len(rows) / self.count.add_(len(rows))
        shift = (mean := rows.mean(dim=0)) - self.mean
        self.variance.lerp_((rows - mean).square().mean(dim=0) + (1 - share) * shift.square(), share)
        self.mean.add_(share * shift)

    def deviation(self) -> Tensor:
        return self.variance.sqrt() + 1e-8


class ReturnScale(Moments):
    """Of F ← 0.99·F + bonus."""

    running: Tensor

    def __init__(self, streams: int) -> None:
        super().__init__(())
        self.register_buffer("running", torch.zeros(streams))

    def observe(self, rows: Tensor) -> None:
        super().observe(self.running.mul_(GAMMA).add_(rows))


def surprise(guesses: Tensor, targets: Tensor) -> Tensor:
    return (guesses - targets).square().mean(dim=1)


class RND(nn.Module):
    STREAMS = 32  # windows of each batch that the bonus's scale is taken from
    SETTLED = 1000  # updates. The scale then starts afresh, as the untrained predictor's errors dwarf all later ones

    def __init__(self, config: BonusConfig, spec: Spec, device: torch.device) -> None:
        super().__init__()
        fields = [replace(each, stack=1) for each in spec.inputs if each.kind != "text" and each.name != DESIRED_GOAL]
        if not fields:
            raise InputError("bonus=rnd finds novelty in numbers and pictures, and this env observes only text.")
        self._config, self._device, self._names = config, device, [field.name for field in fields]
        self.inputs = nn.ModuleList(inputs := [make_input(field, False) for field in fields])
        self.moments = nn.ModuleList(moments := [Moments(each.shape) for each in inputs])
        self._moments, self.scale = moments, ReturnScale(self.STREAMS)
        shapes = [each.shape for each in inputs]
        self.target, self.predictor = (_Embedding(shapes, config.width, depth) for depth in (1, 2))
        self.to(device)
        self._optimizer = torch.optim.Adam(self.predictor.parameters(), config.lr, fused=device.type != "mps")
        self._mean, self._updates = 0.0, 0

    def add_bonus(self, windows: Windows, store: Store) -> None:
        """To each real step's reward, for the frame that it reached. The predictor learns from each window's first."""
        real = np.arange(windows.rewards.shape[1]) < windows.steps[:, None]
        rows, size = sliding_window_view(windows.rows.T, 2, axis=0)[real.T], len(real)  # the first steps come first
        pairs = [store.frames[name].take(rows) for name in self._names]  # each step's frames, before and after
        moved = np.any([(each[:, 0] != each[:, 1]).reshape(len(rows), -1).any(axis=1) for each in pairs], axis=0)
        stored = (to_device(each[:, 1:].copy(), self._device) for each in pairs)
        seen = []
        for x, source, moments in zip(stored, self.inputs, self._moments, strict=True):
            moments.observe((x := source(x))[:size])
            seen.append(((x - moments.mean) / moments.deviation()).clamp_(-CLIP, CLIP))
        with torch.no_grad():
            targets = self.target(seen)
            later = surprise(self.predictor([x[size:] for x in seen]), targets[size:])
        with torch.enable_grad():
            first = surprise(self.predictor([x[:size] for x in seen]), targets[:size])
            self._optimizer.zero_grad()
            first.mean().backward()
        self._optimizer.step()
        errors = torch.cat([first.detach(), later])
        self._updates += 1
        if self._updates == self.SETTLED:
            self.scale.count.zero_()
        self.scale.observe(errors[torch.arange(self.STREAMS, device=self._device) % size])
        # Until F has spread out, its deviation says little, and no bonus is let above the weight.
        bonuses = self._config.weight * (errors / self.scale.deviation()).clamp(max=1).cpu().numpy() * moved
        windows.rewards.T[real.T] += bonuses
        self._mean = float(bonuses.mean())

    def metrics(self) -> dict[str, float]:
        return {"bonus": self._mean}

    def saved(self) -> dict[str, Any]:
        moments = self._optimizer.state_dict()["state"]
        return {"modules": self.state_dict(), "optimizer": moments, "mean": self._mean, "updates": self._updates}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict(state["modules"])
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": state["optimizer"]})
        self._mean, self._updates = state["mean"], state["updates"]


class _Embedding(nn.Module):
    """The Nature convolutions for a screen, and then `depth` hidden layers and a linear one."""

    def __init__(self, shapes: list[tuple[int, ...]], width: int, depth: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(
            make_convolutions("nature", shape, False, False, False)
            if min(shape[1:], default=0) >= SCREEN
            else nn.Identity()
            for shape in shapes
        )
        size = self._joined([torch.zeros(1, *shape) for shape in shapes]).shape[1]
        layers = [nn.Linear(size if i == 0 else width, width) for i in range(depth + 1)]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        self.dense = nn.Sequential(layers[0], *(each for layer in layers[1:] for each in (nn.ReLU(True), layer)))

    def _joined(self, inputs: list[Tensor]) -> Tensor:
        return torch.cat([part(x).flatten(1) for part, x in zip(self.parts, inputs, strict=True)], dim=1)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.dense(self._joined(inputs))
