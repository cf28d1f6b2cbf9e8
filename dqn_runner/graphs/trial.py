"""Running work on trial: noticing what it changes, and taking all of that back."""

import copy
import pickle
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dqn_runner.base.agent import Agent
from dqn_runner.base.stream import Stream
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.system.seeding import global_state, set_global_state
from dqn_runner.system.targets import is_users

_CONTAINERS = list, dict, set, deque, np.ndarray
_ABSENT = object()


class Trial:
    def __init__(self, agent: Agent, networks: Iterable[nn.Module], optimizer: Optimizer | None = None) -> None:
        """The work may write to the tensors of all three."""
        tensors = (optimizer.gradient, optimizer.clip, *optimizer.slots.values()) if optimizer else ()
        self._weights = optimizer and (optimizer.weights, optimizer.weights.clone())
        roots = [*networks, *(value for value in vars(agent).values() if isinstance(value, nn.Module))]
        modules = list(dict.fromkeys(module for root in roots for module in root.modules()))
        own_stream = agent.random_stream  # made when it is first asked for
        self._owners = [agent, *filter(is_users, modules)]
        held = [value for owner in (agent, *modules) for value in vars(owner).values()]
        self._streams = list(dict.fromkeys([own_stream, *(value for value in held if isinstance(value, Stream))]))
        held += [tensor for root in roots for tensor in (*root.parameters(), *root.buffers())]
        found = {id(each): each.detach() for each in (*tensors, *held) if isinstance(each, Tensor)}
        self._tensors = [(tensor, tensor.clone()) for tensor in found.values()]
        self._stream_states, self._globals = self.stream_states(), global_state()
        self._first = self._latest = self._attributes()

    def stream_states(self) -> list[Any]:
        return [stream.rng.bit_generator.state for stream in self._streams]

    def step_of_weights(self) -> Tensor | None:
        return self._weights[0] - self._weights[1] if self._weights else None

    def frozen_state(self) -> str | None:
        """What the work has changed in Python since this was last asked, which a graph would not change again.

        A new attribute, such as a cached constant, is no change until it is set a second time.
        """
        before, self._latest = self._latest, self._attributes()
        for owner, then, now in zip(self._owners, before, self._latest, strict=True):
            for name in _changed(then, now):
                return f"it changes {type(owner).__name__}.{name}, which a graph would keep as it is"
        if _host_streams(global_state()) != _host_streams(self._globals):
            return "it draws random numbers on the host, which a graph would repeat. Draw from self.random_stream"
        return None

    def undo(self) -> None:
        """Put tensors and random streams back."""
        for tensor, saved in self._tensors:
            tensor.copy_(saved)
        for stream, state in zip(self._streams, self._stream_states, strict=True):
            stream.rng.bit_generator.state = state
        set_global_state(self._globals)

    def undo_python(self) -> None:
        """Put attributes back too. A graph that is kept needs the new ones."""
        for owner, then, now in zip(self._owners, self._first, self._attributes(), strict=True):
            vars(owner).update({name: then[name] for name in _changed(then, now)})
            for name in now.keys() - then.keys():
                del vars(owner)[name]

    def _attributes(self) -> list[dict[str, Any]]:
        return [
            {name: copy.copy(value) if isinstance(value, _CONTAINERS) else value for name, value in vars(owner).items()}
            for owner in self._owners
        ]


def _changed(then: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    return (name for name, value in then.items() if not _same(value, now.get(name, _ABSENT)))


def _same(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, np.ndarray):
        return a.tobytes() == b.tobytes()
    if isinstance(a, dict):
        return _same(list(a.items()), list(b.items()))
    if isinstance(a, Sequence | deque) and not isinstance(a, str):
        return len(a) == len(b) and all(map(_same, a, b))
    return isinstance(a, int | float | str | set | np.generic | torch.device | torch.dtype) and bool(a == b)


def _host_streams(state: dict[str, Any]) -> bytes:
    return pickle.dumps((state["python"], state["numpy"], state["torch"].numpy()))
