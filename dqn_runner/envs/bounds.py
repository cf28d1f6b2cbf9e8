"""Whether observations keep within the bounds that their space declares."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.envs.describe import leaves
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError, caution

EARLY_WIDTHS, LATER_WIDTHS = 1, 100


class Bounds:
    """Many sound envs overshoot, which gets a warning. Far outside, in widths of the box, the space is wrong.

    A wrong space shows early. Later, a policy can take a sound env a long way: LunarLander can fly off its screen.
    """

    def __init__(self, space: gym.Space, spec: Spec, strict: bool) -> None:
        fields = {field.path: field for field in spec.inputs}
        boxes = ((path, leaf) for path, leaf in leaves(space, ()) if isinstance(leaf, spaces.Box) and path in fields)
        self._boxes = [(fields[path], box) for path, box in boxes if box.bounded_below.any() or box.bounded_above.any()]
        self._strict, self._warned = strict, False
        self._brightest = {field.name: 0.0 for field, _ in self._boxes if field.kind == "image" and field.scale == 255}

    def check(self, obs: Any, early: bool = True) -> None:
        """One observation, or a batch of them."""
        for field, box in self._boxes:
            value = obs
            for key in field.path:
                value = value[key]
            value = np.asarray(value).reshape(-1, *box.shape)
            if field.name in self._brightest:
                self._brightest[field.name] = max(self._brightest[field.name], float(value.max()))
            if ((value < box.low) | (value > box.high)).any():
                self._outside(field.name, box, value.astype(float).ravel(), EARLY_WIDTHS if early else LATER_WIDTHS)

    def note_dim_pixels(self) -> None:
        """Call it once, after some steps."""
        for name, brightest in self._brightest.items():
            if 0 < brightest < 16:
                key = "env.read_as" if name == "obs" else f"env.read_as.{name}"
                caution(
                    f"'{name}' is read as pixels, out of 255, but has held nothing above {brightest:g}. If those "
                    f"are codes or are scaled already, declare their true bounds, or set {key}=image."
                )
        self._brightest = {}

    def _outside(self, name: str, box: spaces.Box, value: np.ndarray, widths: int) -> None:
        low, high = (np.resize(bound.astype(float), value.shape) for bound in (box.low, box.high))
        excess, width = np.maximum(low - value, value - high), high - low
        far = excess > np.maximum(widths * width, 1e-6) if box.dtype.kind == "f" else excess > 0
        at = int((far if far.any() else excess).argmax())
        message = (
            f"The observation '{name}' holds {value[at]:g}, outside its space's range, {low[at]:g} to {high[at]:g}."
        )
        if far.any() and self._strict:
            raise InputError(f"{message} Correct the space, or set env.check_bounds=false.")
        if not self._warned and excess[at] > 1e-5 * (1 + abs(value[at])):
            self._warned = True
            caution(f"The observation '{name}' has left the range that its space declares. It is used as it is.")
