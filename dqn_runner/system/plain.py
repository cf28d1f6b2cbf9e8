"""Users' state, as data that a checkpoint can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def plain_copy(value: Any, owner: object) -> Any:
    """A deep copy of what `owner.state_dict()` gave. Tuples become lists, as they do on disk."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy()
    if hasattr(value, "__torch_function__"):  # a tensor; an env's process does not import PyTorch
        return value.detach().cpu().clone()
    if isinstance(value, list | tuple):
        return [plain_copy(item, owner) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str | int) for key in value):
        return {key: plain_copy(item, owner) for key, item in value.items()}
    raise TypeError(
        f"{type(owner).__name__}.state_dict() holds a {type(value).__name__} that a checkpoint cannot. "
        "Use only numbers, strings, None, arrays, tensors, lists, and dicts with strings or whole numbers as keys."
    )
