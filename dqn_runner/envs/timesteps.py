"""One step of every env, as arrays over the envs. It is all that passes from the envs to the replay."""

from math import prod
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Episode, Frame, Observations, Spec
from dqn_runner.errors import InputError
from dqn_runner.system.resources import available_bytes

# What happened to an env, in this order. An env that resets itself a step late has ENDED, and then BEGAN alone.
MOVED = 1  # it took its action, and was paid its reward
TERMINAL = 2  # nothing is bootstrapped past that step: a true end, or a lost life with `env.life_loss`
ENDED = 4  # its episode is over. If it MOVED, the frame that it reached is in `final`
BEGAN = 8  # `obs` shows a new episode's first frame
PASSED = 16  # in a game, its move gave the turn to the other player

REST = -1  # in place of an action: the env stays as it is

_ALIGNMENT = 64


class TimeSteps:
    """Every step writes over the same arrays, which lie in one block of memory that processes can share."""

    actions: np.ndarray  # indices, set before the step
    rewards: np.ndarray  # for learning: with the aids, and clipped if the config says so
    events: np.ndarray
    info: np.ndarray  # a column for each of the spec's `kept_info`
    obs: Observations  # what the policy sees next
    final: Frame  # with one more axis, over the envs
    episodes: dict[int, Episode]  # those that ended, by env

    def __init__(self, spec: Spec, num_envs: int, memory: Any = None) -> None:
        """`memory` is a buffer of `TimeSteps.size` bytes."""
        block = np.zeros(self.size(spec, num_envs), np.uint8) if memory is None else np.frombuffer(memory, np.uint8)
        arrays, start = [], 0
        for shape, dtype in _layout(spec, num_envs):
            arrays.append(np.ndarray(shape, dtype, block, start))
            start += _aligned_size(shape, dtype)
        self.actions, self.rewards, self.events, self.info, *frames = arrays
        names = [field.name for field in spec.fields]
        self.obs, self.final = (dict(zip(names, frames[i::2], strict=True)) for i in range(2))
        self.episodes = {}
        # The same memory, as a row of bytes for each env.
        self.obs_bytes, self.final_bytes = (
            {name: array.reshape(num_envs, -1).view(np.uint8) for name, array in each.items()}
            for each in (self.obs, self.final)
        )

    @staticmethod
    def size(spec: Spec, num_envs: int) -> int:
        size = sum(_aligned_size(shape, dtype) for shape, dtype in _layout(spec, num_envs))
        if size > 1e8 and size > available_bytes() / 2:
            raise InputError(f"The envs' observations take {size / 1e9:,.1f} GB. Lower num_envs or env.frame_stack.")
        return size


def push_frames(obs: Observations, frames: Frame) -> None:
    """Give every stack its newest frame."""
    for name, stacks in obs.items():
        for k in range(stacks.shape[1] - 1):
            stacks[:, k] = stacks[:, k + 1]
        stacks[:, -1] = frames[name]


def fill_stacks(obs: Observations, envs: np.ndarray) -> None:
    """Start these envs' episodes: the newest frame fills the whole stack."""
    for stacks in obs.values():
        if stacks.shape[1] > 1:
            stacks[envs] = stacks[envs, -1:]


class Slot:
    """One env's share of the arrays. Its views are made once, as making one costs more than copying a small frame."""

    def __init__(self, steps: TimeSteps, env: int) -> None:
        self._stacks = [(name, stacks[env]) for name, stacks in steps.obs.items()]
        self._newest = [(name, stack[-1]) for name, stack in self._stacks]
        self._shifts = [(stack[k], stack[k + 1]) for _, stack in self._stacks for k in range(len(stack) - 1)]
        self._final = [(name, frames[env]) for name, frames in steps.final.items()]
        self.info = steps.info[env]
        self._reward: Any = steps.rewards[env : env + 1].data
        self._events: Any = steps.events[env : env + 1].data

    def frame(self) -> Frame:
        return {name: newest.copy() for name, newest in self._newest}

    def rest(self) -> None:
        self._events[0] = 0

    def begin(self, frame: Frame) -> None:
        """It may follow `end` within one step."""
        for name, stack in self._stacks:
            stack[...] = frame[name]
        self._events[0] |= BEGAN

    def move(self, frame: Frame, reward: float = 0.0, terminal: bool = False) -> None:
        for older, newer in self._shifts:
            older[...] = newer
        for name, newest in self._newest:
            newest[...] = frame[name]
        self._reward[0] = reward
        self._events[0] = MOVED | TERMINAL if terminal else MOVED

    def pass_turn(self) -> None:
        """After `move` or `end`."""
        self._events[0] |= PASSED

    def end(self, frame: Frame, reward: float, terminal: bool) -> None:
        """An episode's last move."""
        for name, final in self._final:
            final[...] = frame[name]
        self._reward[0] = reward
        self._events[0] = MOVED | ENDED | TERMINAL * terminal


def _layout(spec: Spec, num_envs: int) -> list[tuple[tuple[int, ...], str]]:
    numbers = [((num_envs,), dtype) for dtype in ("int64", "float64", "uint8")]
    frames = [((num_envs, *stack, *field.shape), field.dtype) for field in spec.fields for stack in ([field.stack], [])]
    return [*numbers, ((num_envs, len(spec.kept_info)), "float32"), *frames]


def _aligned_size(shape: tuple[int, ...], dtype: str) -> int:
    return -(-prod(shape) * np.dtype(dtype).itemsize // _ALIGNMENT) * _ALIGNMENT
