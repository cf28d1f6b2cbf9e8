"""A trace's arrays, checked against an env and put in the shapes and types that it gives."""

from typing import NoReturn

import cv2
import numpy as np

from dqn_runner.envs.codec import Codec
from dqn_runner.envs.spec import Field, Spec
from dqn_runner.errors import InputError, did_you_mean
from dqn_runner.traces.layout import FORMAT_VERSION, MASKS, NEXT, OBSERVATIONS, STEP_INFO, SYNONYMS
from dqn_runner.traces.sources import Trace

_ATARI_WIDTH = 160  # the height depends on the game


def array_name(field: Field) -> str:
    return MASKS if field.kind == "mask" and not field.path else "/".join((OBSERVATIONS, *map(str, field.path)))


class Columns:
    """Each method gives one array, or refuses it by name."""

    def __init__(self, trace: Trace) -> None:
        self._origin, self._arrays = trace.origin, {SYNONYMS.get(name, name): x for name, x in trace.arrays.items()}
        for name in SYNONYMS.keys() & trace.arrays.keys():
            if SYNONYMS[name] in trace.arrays:
                self.refuse(name, f"and '{SYNONYMS[name]}' are two names for one array. Keep one.")
        version = self._arrays.get("format_version", np.array(FORMAT_VERSION))
        if version.size != 1 or version.dtype.kind not in "iuf":
            self.refuse("format_version", f"is not a number. Set it to {FORMAT_VERSION}, or leave it out.")
        if version.item() > FORMAT_VERSION:
            self.refuse("format_version", f"is {version.item()}, newer than {FORMAT_VERSION}. Upgrade dqn-runner.")
        self.steps = len(self._rows("actions"))

    def refuse(self, name: str, fault: str) -> NoReturn:
        raise InputError(f"{self._origin}: '{name}' {fault}")

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def check_names(self, spec: Spec) -> None:
        """An array under an unknown name may well say where episodes end."""
        seen = [*map(array_name, spec.fields), MASKS]
        known = [
            *seen,
            *(NEXT + name for name in seen),
            "actions",
            "rewards",
            "terminations",
            "truncations",
            *STEP_INFO,
        ]
        for name in self._arrays:
            if name not in (*known, "format_version"):
                hint = did_you_mean(name, known) or f" A trace of this env may hold {', '.join(known)}."
                self.refuse(name, f"would not be read.{hint} Rename it, or leave it out.")

    def actions(self, spec: Spec) -> list[int]:
        """As flat indices."""
        if spec.action_table:
            rows, codec = self._rows("actions"), Codec(spec)
            try:
                return [codec.action_index(row) for row in rows]
            except (ValueError, TypeError) as error:
                self.refuse("actions", f"does not fit: {error}. List it in env.actions, or use other traces.")
        starts, sizes = np.array(spec.action_starts), np.array(spec.action_sizes)
        parts = self._numbers("actions", spec.action_shape, flat=True).reshape(-1, len(sizes))
        parts = self._within("actions", parts, starts, starts + sizes - 1).astype(np.int64)
        return np.ravel_multi_index(tuple((parts - starts).T), spec.action_sizes).tolist()

    def rewards(self) -> np.ndarray:
        return self._each_step("rewards", self._finite("rewards", self._numbers("rewards", ()), "float32"))

    def flags(self, name: str) -> np.ndarray:
        return self._each_step(name, self._within(name, self._numbers(name, ()), 0, 1).astype(bool))

    def step_texts(self, name: str) -> np.ndarray:
        return self._each_step(name, self._texts(name))

    def observations(self, field: Field, atari: bool, prefix: str = "") -> np.ndarray:
        name = prefix + array_name(field)
        if field.kind == "text":
            return self._texts(name)
        if field.kind == "mask" and field.axes:  # of either layout
            return self._within(name, self._numbers(name, self._rows(name).shape[1:]), 0, 1)
        if field.kind == "mask":
            return self._within(name, self._numbers(name, field.source_shape or field.shape, flat=True), 0, 1)
        shape = self._rows(name).shape[1:]
        if atari and len(field.source_shape) == 2 and shape[1:] in ((_ATARI_WIDTH,), (_ATARI_WIDTH, 3)):
            return self._screens(name, shape, field.source_shape)
        values = self._numbers(name, field.source_shape, flat=field.kind in ("vector", "categorical"))
        if field.kind == "categorical":
            low = np.reshape(field.starts or [0] * len(field.sizes), field.source_shape)
            return self._within(name, values, low, low + np.reshape(field.sizes, low.shape) - 1).astype(np.int64)
        if field.kind == "codes":
            first = field.starts[0] if field.starts else 0
            sizes = np.array(field.sizes[: field.source_shape[-1] if field.channels_last else 1])
            return self._within(name, values, first, first + sizes - 1)
        if np.dtype(field.dtype).kind == "f":
            return self._finite(name, values, field.dtype)
        limits = np.iinfo(field.dtype)
        return values if values.dtype == field.dtype else self._within(name, values, limits.min, limits.max)

    def _screens(self, name: str, shape: tuple[int, ...], size: tuple[int, ...]) -> np.ndarray:
        """The emulator's own screens, made grey and small as in live play."""
        screens = self._numbers(name, shape)
        if screens.dtype != np.uint8:
            screens = self._within(name, screens, 0, 255).astype(np.uint8)
        grey = (cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY) if screen.ndim == 3 else screen for screen in screens)
        return np.array([cv2.resize(screen, size[::-1], interpolation=cv2.INTER_AREA) for screen in grey])

    def _rows(self, name: str) -> np.ndarray:
        if name not in self._arrays:
            self.refuse(name, f"is missing. Add it, or rename one of: {', '.join(self._arrays)}.")
        if not self._arrays[name].ndim:
            self.refuse(name, "is a single value. Give it a row for each step.")
        return self._arrays[name]

    def _each_step(self, name: str, values: np.ndarray) -> np.ndarray:
        if len(values) != self.steps:
            self.refuse(name, f"has {len(values)} rows, but 'actions' has {self.steps}. Give one for each action.")
        return values

    def _texts(self, name: str) -> np.ndarray:
        values = self._rows(name)
        if values.dtype.kind not in "US" or values.size != len(values):
            self.refuse(name, f"holds {values.dtype} of shape {values.shape}. Give one string in each row.")
        return np.char.decode(values.ravel(), "utf-8", "replace") if values.dtype.kind == "S" else values.ravel()

    def _numbers(self, name: str, shape: tuple[int, ...], flat: bool = False) -> np.ndarray:
        """Rows of `shape`. Axes of length 1 make no difference, and `flat` allows flattened rows."""
        values = self._rows(name)
        if values.dtype.kind not in "biuf":
            self.refuse(name, f"holds {values.dtype}. Save it as numbers.")
        found, wanted = ([side for side in sides if side != 1] for sides in (values.shape[1:], shape))
        if len(values) and found != wanted and not (flat and found == [np.prod(shape)]):
            self.refuse(
                name,
                f"has shape {values.shape}, but this env needs {('rows', *shape)}. ".replace("'", "")
                + "Use traces of this env, one unstacked value in each row.",
            )
        return values.reshape(len(values), *shape)

    def _finite(self, name: str, values: np.ndarray, dtype: str) -> np.ndarray:
        with np.errstate(over="ignore"):
            cast = values.astype(dtype, copy=False)
        if len(wrong := np.argwhere(~np.isfinite(cast))):
            value = values[tuple(wrong[0])]
            self.refuse(name, f"has {value} in row {wrong[0][0]}. Only finite {dtype} numbers can be learned from.")
        return cast

    def _within(self, name: str, values: np.ndarray, low: np.ndarray | int, high: np.ndarray | int) -> np.ndarray:
        right = (values >= low) & (values <= high)
        if values.dtype.kind == "f":
            right &= values == np.floor(values)
        if not right.all():
            at = np.unravel_index(right.argmin(), right.shape)
            least, most = (np.broadcast_to(bound, values.shape)[at] for bound in (low, high))
            self.refuse(
                name,
                f"has {values[at]} in row {at[0]}, but this env needs whole numbers from {least} to {most}. "
                "Correct it, or use traces of this env.",
            )
        return values
