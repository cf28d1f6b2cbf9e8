"""A caller's own batch of observations, and the state that goes with it from one step to the next."""

from typing import Any

import numpy as np

from dqn_runner.envs.codec import Codec
from dqn_runner.envs.spec import Frame, Observations, Spec
from dqn_runner.envs.timesteps import fill_stacks, push_frames
from dqn_runner.envs.vector.driver import as_arrays, row_of
from dqn_runner.errors import InputError

State = tuple[np.ndarray, ...]
"""The recurrent state, and then each stacked field. Each has a row for each env."""


def encoded(codec: Codec, obs: Any) -> tuple[Frame, bool]:
    """Frames with a row for each observation, and whether it was one alone, with no such axis."""
    if codec.spec.columns:
        raise InputError("predict takes an env's observations. For a row of a table, use policy.act(row).")
    field, obs = codec.spec.inputs[0], as_arrays(obs)
    leaf = obs
    for key in field.path:
        try:
            leaf = leaf[key]
        except (LookupError, TypeError):
            raise InputError(f"The observations lack '{field.name}', which the env's space declares.") from None
    alone = np.ndim(leaf) <= len(field.source_shape)
    frames = [
        codec.encode(each, last=True) for each in ([obs] if alone else (row_of(obs, i) for i in range(len(leaf))))
    ]
    return {name: np.stack([frame[name] for frame in frames]) for name in frames[0]}, alone


def advanced(
    spec: Spec, state_size: int, frames: Frame, state: State | None, episode_start: Any
) -> tuple[Observations, np.ndarray]:
    """The stacks with these frames on top, and the recurrent state from before them. `state` is left as it is."""
    count = len(next(iter(frames.values())))
    stacks, core = spec.blank(count), np.zeros((count, state_size), np.float32)
    starts = np.zeros(count, bool) if episode_start is None else np.array(as_arrays(episode_start), bool).reshape(-1)
    own = kept(spec, stacks, core)
    if len(starts) != count:
        raise InputError(f"episode_start has {len(starts)} entries for {count} observation(s). Give one for each.")
    if state is None or own is None:
        starts[:] = True
    elif [np.shape(part) for part in state] != [part.shape for part in own]:
        raise InputError("state is not what predict returned for a batch of this size. Pass that, or None to start.")
    else:
        for part, given in zip(own, state, strict=True):
            part[...] = given
    push_frames(stacks, frames)
    fill_stacks(stacks, starts.nonzero()[0])
    core[starts] = 0
    return stacks, core


def kept(spec: Spec, stacks: Observations, core: np.ndarray) -> State | None:
    """None for a policy that remembers nothing."""
    stacked = [stacks[field.name] for field in spec.fields if field.stack > 1]
    return (core, *stacked) if stacked or core.shape[1] else None
