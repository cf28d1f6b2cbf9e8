"""Calling a vector env with NumPy arrays, whether it works on those or on tensors."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from dqn_runner.config.secrets import revealed
from dqn_runner.envs.resets import reset
from dqn_runner.errors import InputError

Info = Mapping[str, Any]


class Driver:
    def __init__(self, env: VectorEnv, options: Mapping[str, Any] | None = None) -> None:
        self.env, self.num_envs, self._options = env, env.num_envs, options or {}
        # Some envs write their mode into a dict that their whole class shares, so the attribute comes first.
        declared = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self.declares_mode = declared is not None
        try:
            self.mode = AutoresetMode(declared or AutoresetMode.NEXT_STEP)
        except ValueError:
            raise InputError(f"Its autoreset_mode is {declared!r}. Give it a gymnasium.vector.AutoresetMode.") from None
        if options and self.mode is not AutoresetMode.DISABLED:
            raise InputError(
                "It resets its envs by itself, so env.reset_options would reach only their first episodes. Use "
                "env.kwargs, or give it the autoreset mode Disabled."
            )
        self.device: Any = None  # of its tensors

    def reset(self, seed: int | None) -> tuple[Any, Info]:
        return self._first(self.env.reset() if seed is None else reset(self.env, seed, self._options))

    def reset_some(self, mask: np.ndarray) -> tuple[Any, Info]:
        return self._first(self.env.reset(options={**revealed(self._options), "reset_mask": mask.copy()}))

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]:
        obs, rewards, terminated, truncated, info = self.env.step(self.as_its_own(actions))
        flags = self.column("terminated", terminated, bool), self.column("truncated", truncated, bool)
        return as_arrays(obs), self.column("reward", rewards, float), *flags, info

    def column(self, name: str, values: Any, dtype: type) -> np.ndarray:
        array: np.ndarray = np.array(as_arrays(values), dtype)
        if array.size != self.num_envs:
            raise InputError(
                f"Its {name} has shape {array.shape}. It needs one value for each of {self.num_envs} envs."
            )
        return array.reshape(-1)

    def as_its_own(self, value: Any) -> Any:
        if self.device is None:
            return value
        return map_leaves(lambda array: sys.modules["torch"].tensor(array, device=self.device), value)

    def _first(self, result: Any) -> tuple[Any, Info]:
        if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise InputError("Its reset must return the observations and one dict of info, as Gymnasium's own do.")
        map_leaves(self._note_device, result[0])
        return as_arrays(result[0]), result[1]

    def _note_device(self, leaf: Any) -> None:
        if _is_tensor(leaf):
            self.device = leaf.device


def as_arrays(value: Any) -> Any:
    return value if type(value) is np.ndarray else map_leaves(_as_array, value)


def info_of(info: Info, env: int) -> dict[str, Any]:
    """One env's entries. `info["_key"]` says which envs have `key`."""
    own = {}
    for key, values in info.items():
        if isinstance(values, Mapping) or f"{key}".startswith("_") or not info.get(f"_{key}", {env: True})[env]:
            continue
        has_rows = isinstance(values, list | tuple) or np.ndim(values := _as_array(values)) > 0
        own[key] = values[env] if has_rows and env < len(values) else values
    return own


def final_info_of(info: Info, env: int) -> dict[str, Any]:
    """With `SameStep`, of the episode that has just ended."""
    final = info.get("final_info", info)
    return info_of(final, env) if isinstance(final, Mapping) else as_arrays(dict(final[env]))


def final_obs_of(info: Info, env: int) -> Any:
    """With `SameStep`, that episode's last observation. They come as a batch, or as a list with gaps."""
    if "final_obs" not in info:
        raise InputError(
            "Its autoreset_mode is SameStep, but an episode ended with no last observation in info['final_obs']."
        )
    final = info["final_obs"]
    return as_arrays(final[env] if isinstance(final, list) else row_of(final, env))


def row_of(batch: Any, env: int | np.ndarray) -> Any:
    return batch[env] if type(batch) is np.ndarray else map_leaves(lambda leaf: leaf[env], batch)


def map_leaves(function: Any, value: Any) -> Any:
    """A batch of texts is a tuple, and yet one leaf."""
    if isinstance(value, Mapping):
        return {key: map_leaves(function, item) for key, item in value.items()}
    if isinstance(value, tuple) and not all(isinstance(item, str) for item in value):
        return tuple(map_leaves(function, item) for item in value)
    return function(value)


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "__torch_function__")


def _as_array(leaf: Any) -> Any:
    if not _is_tensor(leaf):
        return leaf
    return (leaf.float() if str(leaf.dtype) == "torch.bfloat16" else leaf).numpy(force=True)
