"""The plain data that an object holds, however deep, for code that has no `state_dict` to ask.

It is found by walking attributes, containers and closures, and is put back in place. No object is ever rebuilt.
"""

import pickle
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from logging import Logger
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

DEEPEST = 8
LONGEST = 10_000  # a longer list is a log or a dataset, and no state
_SEQUENCES: dict[str, Any] = {"list": list, "deque": deque, "set": set}
_ELSEWHERE = gym.Env, gym.vector.VectorEnv, gym.Space, ModuleType, Logger


class Leaf(NamedTuple):
    value: Any
    data: Any  # a copy that a checkpoint can hold
    put: Callable[[Any], None]

    def restore(self, data: Any) -> None:
        if (value := _decoded(data, self.value)) is not self.value:
            self.put(value)


def leaves(root: Any, shared: bool = False, longest: int | None = LONGEST) -> dict[str, Leaf]:
    """By dotted path. With `shared`, the walk takes in the classes and globals that the root's code names.

    With no `longest`, it takes lists of any length, and random streams.
    """
    found: dict[str, Leaf] = {}
    seen = {id(root): root}

    def visit(owner: Any, path: str, depth: int) -> None:
        for name, value, put in _parts(owner, shared):
            try:
                found[f"{path}{name}"] = Leaf(value, encoded(value, longest), put)
            except (TypeError, RecursionError):
                if depth < DEEPEST and id(value) not in seen and not isinstance(value, _ELSEWHERE):
                    seen[id(value)] = value
                    visit(value, f"{path}{name}.", depth + 1)

    visit(root, "", 0)
    return found


def digest(data: Any) -> int:
    return zlib.crc32(pickle.dumps(data))


def _parts(owner: Any, shared: bool) -> Iterator[tuple[Any, Any, Callable[[Any], None]]]:
    items: Any = ()
    put: Any = getattr(type(owner), "__setitem__", lambda *_: None)
    if isinstance(owner, Mapping | list | tuple | deque):
        if len(owner) <= LONGEST:
            items = owner.items() if isinstance(owner, Mapping) else enumerate(owner)
    elif isinstance(owner, type):
        items, put = vars(owner).items() if shared and _is_users(owner) else (), setattr
    elif isinstance(owner, FunctionType):
        items = enumerate(owner.__closure__ or ())
        if shared and _is_users(owner):
            names = [name for name in owner.__code__.co_names if name in owner.__globals__]
            yield from ((name, owner.__globals__[name], partial(owner.__globals__.__setitem__, name)) for name in names)
            yield "defaults", owner.__defaults__, partial(setattr, owner, "__defaults__")
    elif isinstance(owner, CellType):
        items, put = [("cell_contents", owner.cell_contents)] if owner != CellType() else (), setattr
    elif isinstance(owner, MethodType | partial):
        items = enumerate([owner.__self__] if isinstance(owner, MethodType) else [owner.func, *owner.args])
    else:
        owner, put = getattr(owner, "__dict__", {}), dict.__setitem__
        items = owner.items()
    for name, value in list(items):
        if isinstance(name, str | int) and not f"{name}".startswith("__"):
            yield name, value, partial(put, owner, name)


def _is_users(code: Any) -> bool:
    package = str(code.__module__).partition(".")[0]
    return package not in (*sys.stdlib_module_names, "gymnasium", "numpy", "torch", "dqn_runner")


def encoded(value: Any, longest: int | None = LONGEST) -> Any:
    """Raises `TypeError` unless it is data all through."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return {"array" if isinstance(value, np.ndarray) else "scalar": np.array(value)}
    if type(value) in (type(None), bool, int, float, str):
        return value
    if hasattr(type(value), "__torch_function__"):
        return {"tensor": value.numpy(force=True).copy()}
    if isinstance(value, dict):
        return {"dict": [[encoded(key), encoded(item, longest)] for key, item in value.items()]}
    if type(value) in (tuple, *_SEQUENCES.values()) and len(value) <= (longest or len(value)):
        items = [encoded(item, longest) for item in value]
        return {type(value).__name__: items, "most": getattr(value, "maxlen", None)}
    if isinstance(value, np.random.Generator) and longest is None:
        return {"generator": value.bit_generator.state}
    raise TypeError


def _decoded(data: Any, old: Any = None) -> Any:
    """`old` is filled and returned if it can be, as other objects may hold it too."""
    if not isinstance(data, dict):
        return data
    kind, content = next(iter(data.items()))
    fits = getattr(old, "shape", None) == np.shape(content) if kind in ("array", "tensor") else False
    if kind == "generator":
        old.bit_generator.state = content
        return old
    if kind == "scalar":
        return content[()]
    if kind == "array":
        if fits and isinstance(old, np.ndarray) and old.dtype == content.dtype and old.flags.writeable:
            old[...] = content
            return old
        return content.copy()
    if kind == "tensor":
        tensor = sys.modules["torch"].tensor(content)
        if fits and isinstance(old, type(tensor)):
            old.data.copy_(tensor)
            return old
        return tensor
    if kind == "dict":
        old = old if isinstance(old, dict) else {}
        items = [(name := _decoded(key), _decoded(item, old.get(name))) for key, item in content]
        old.clear()
        for name, item in items:
            old[name] = item
        return old
    olds = [*(old if type(old) in (list, tuple) else ()), *[None] * len(content)]
    items = [_decoded(item, olds[i] if kind == "tuple" else None) for i, item in enumerate(content)]
    if kind == "tuple":
        return tuple(items)
    if type(old) is not _SEQUENCES[kind]:
        old = deque(maxlen=data["most"]) if kind == "deque" else _SEQUENCES[kind]()
    old.clear()
    (old.update if kind == "set" else old.extend)(items)
    return old
