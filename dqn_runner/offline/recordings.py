"""From traces, or a Minari dataset, to episodes."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.config.schema import Config
from dqn_runner.envs.describe import describe
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import InputError
from dqn_runner.offline.logs import Logs, mixed
from dqn_runner.replay.windows import LAST, NO_BOOTSTRAP
from dqn_runner.traces.episodes import Episodes
from dqn_runner.traces.layout import MASKS, OBSERVATIONS
from dqn_runner.traces.sources import Trace, read_traces


def read_recordings(config: Config, spec: Spec | None, say: Callable[[str], None]) -> Logs:
    """Without the `spec` of an env or of a policy, the spaces are the smallest that hold the arrays."""
    traces: Iterable[Trace] = read_traces(str(config.data.path), "data.path")
    if spec is None:
        spec = _spec_of(traces := list(traces), config, say)
    unclipped = config.model_copy(update={"env": config.env.model_copy(update={"clip_rewards": False})})
    frames: dict[str, list[np.ndarray]] = {field.name: [] for field in spec.fields}
    actions, rewards, flags, lost, sums = [], [], [], [], []
    for played in (played for trace in traces for played in Episodes(trace, unclipped, spec)):
        for name, parts in frames.items():
            parts.append(np.stack([frame[name] for frame in played.frames]))
        actions += [*played.actions, 0]
        rewards += [*played.rewards, 0.0]
        flags += [*(NO_BOOTSTRAP * each for each in played.terminals), LAST]
        lost.append(played.lost_a_step)
        sums.append(zlib.crc32(frames[spec.fields[0].name][-1][0].tobytes()))
    if not lost:
        raise InputError(f"data.path={config.data.path} holds no usable step. T steps come with T+1 observations.")
    keys = mixed(np.array(sums, np.uint64), np.arange(len(sums)))
    joined = {name: np.concatenate(parts) for name, parts in frames.items()}
    logs = Logs(spec, joined, np.array(actions, np.int32), np.array(rewards), np.array(flags, np.uint8), None, keys)
    return logs.evened(np.array(lost))


def _spec_of(traces: list[Trace], config: Config, say: Callable[[str], None]) -> Spec:
    first = traces[0].arrays if traces else {}
    names = [name for name in first if name.partition("/")[0] == OBSERVATIONS]
    if not names or "actions" not in first:
        raise InputError(f"data.path={config.data.path} holds no trace with observations and actions.")

    def arrays(name: str) -> list[np.ndarray]:
        return [np.atleast_1d(each.arrays[name]) for each in traces if np.size(each.arrays.get(name, ()))]

    tree: dict[str, Any] = {}
    for name in names:
        *parents, leaf = name.split("/")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = _space(arrays(name))
    masks = first.get(MASKS, first.get(f"{OBSERVATIONS}/action_mask"))
    actions = arrays("actions")
    if any(each.dtype.kind not in "biuf" or (each % 1 != 0).any() for each in actions):
        raise InputError(f"The actions of {config.data.path} are not whole numbers. Name its env, with env.actions.")
    low, high = (pick([pick(each, axis=0) for each in actions], axis=0).astype(int) for pick in (np.min, np.max))
    env: gym.Env = gym.Env()
    env.observation_space, low = _nested(tree[OBSERVATIONS]), np.minimum(low, 0)
    if high.size > 1:
        env.action_space = spaces.MultiDiscrete(high - low + 1, start=low)
    else:
        env.action_space = spaces.Discrete(
            (high - low + 1).item() if masks is None else masks[0].size, start=low.item()
        )
    notes: list[str] = []
    spec = describe(
        env, config.env.model_copy(update={"action_mask": config.env.action_mask or masks is not None}), notes
    )
    say(f"From the data: observations {env.observation_space}, actions {env.action_space}")
    for note in notes:
        say(f"The observation {note}")
    return spec


def _nested(node: Any) -> gym.Space:
    """Parts named 0, 1, … were a tuple's."""
    if not isinstance(node, dict):
        return node
    if list(node) == [str(i) for i in range(len(node))]:
        return spaces.Tuple([_nested(child) for child in node.values()])
    return spaces.Dict({key: _nested(child) for key, child in node.items()})


def _space(parts: list[np.ndarray]) -> gym.Space:
    shape, dtype = parts[0].shape[1:], parts[0].dtype
    if dtype.kind in "US":
        return spaces.Text(1)
    if dtype.kind not in "biu":
        return spaces.Box(-np.inf, np.inf, shape, np.float64 if dtype == np.float64 else np.float32)
    low, high = min(0, *(int(each.min()) for each in parts)), max(1, *(int(each.max()) for each in parts))
    if not shape:
        return spaces.Discrete(high - low + 1, start=low)
    return spaces.Box(
        low, 255 if dtype == np.uint8 and high > 32 else high, shape, np.uint8 if dtype.kind == "b" else dtype.type
    )
