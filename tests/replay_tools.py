"""Replays built and filled by hand."""

import numpy as np
from step_tools import Step, arrays

from dqn_runner.config.schema import BufferConfig
from dqn_runner.envs.spec import Episode, Field, Spec
from dqn_runner.replay.buffer import Replay


def buffer_config(**changes):
    settings = {
        "capacity": 64,
        "n_step": 1,
        "preload": None,
        "priority": {"alpha": 1.0, "beta": 1.0, "beta_steps": 0, "epsilon": 1e-12, "eta": 0.9},
        "hindsight": {"strategy": "final", "k": 1e12, "ends_on_success": "auto"},
        "describer": {"frames": 1, "every": 50, "updates": 50, "lr": 3e-3, "accuracy": 0.9, "capacity": 200},
        "sequence": {"length": 3, "burn_in": 0, "overlap": 0.0},
    }
    for key, value in changes.items():
        settings[key] = {**settings[key], **value} if isinstance(value, dict) else value
    return BufferConfig(**settings)


def numbers_spec(*names, stack=1):
    """Each name is a field that holds one number."""
    return Spec(tuple(Field(name, "vector", (1,), "float32", stack) for name in names), (2,))


def make_replay(spec=None, gamma=0.5, relabeller=None, state_size=0, **changes):
    """`relabeller` is called with the store and its part of the config."""
    config = buffer_config(**changes)
    build = relabeller and (lambda store: relabeller(store, config.hindsight))
    return Replay(config, spec or numbers_spec("x"), 1, gamma, np.random.default_rng(0), state_size, build)


def frame(**values):
    return {name: np.array([value], np.float32) for name, value in values.items()}


def play(replay, frames, rewards=None, end="truncated", info=None):
    """Add one episode. `end` is terminated, truncated, or None to leave it open. A number is a frame of `x`."""
    frames = [each if isinstance(each, dict) else frame(x=each) for each in frames]
    replay.recorder(arrays(replay.store, begins={0: frames[0]}))()
    for t, after in enumerate(frames[1:], 1):
        last = end is not None and t == len(frames) - 1
        episode = Episode(0.0, t, end == "truncated", {}, None, (info or {}).get("hindsight_mission")) if last else None
        reward = rewards[t - 1] if rewards else 0.0
        move(replay, Step(after, reward, last and end == "terminated", episode))


def move(replay, step):
    replay.recorder(arrays(replay.store, moves={0: (0, step)}))()


def rows_of(batch, name="x"):
    """The distinct (observation, successor, return, discount) of a batch."""
    now, after = np.split(batch.obs[name][:, -1, 0], 2)
    return set(zip(now.tolist(), after.tolist(), batch.returns.tolist(), batch.discounts.tolist(), strict=True))


def table(replay, name="x"):
    return rows_of(replay.sample(500, 0)[0], name)
