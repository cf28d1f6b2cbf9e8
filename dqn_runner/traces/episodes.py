"""From a trace to the frames and steps that live play would have given."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dqn_runner.config.schema import Config
from dqn_runner.envs.codec import Codec
from dqn_runner.envs.make import is_atari
from dqn_runner.envs.spec import ACTION_MASK, Episode, Frame, Spec
from dqn_runner.errors import RunnerError
from dqn_runner.traces.columns import Columns, array_name
from dqn_runner.traces.layout import NEXT, STEP_INFO
from dqn_runner.traces.sources import Trace


class Span(NamedTuple):
    """Where an episode lies in a trace."""

    steps: range
    first: int  # the row of its first observation
    whole: bool  # the observation that its last step led to is there too


class Played(NamedTuple):
    """One episode. It has one more frame than it has steps."""

    frames: list[Frame]
    actions: list[int]
    rewards: list[float]
    terminals: list[bool]
    episode: Episode
    lost_a_step: bool = False  # its last one, whose next observation is missing


class Episodes:
    def __init__(self, trace: Trace, config: Config, spec: Spec) -> None:
        self._config, self._spec, self._codec = config, spec, Codec(spec)
        self._columns = columns = Columns(trace)
        self._actions, self._rewards = columns.actions(spec), columns.rewards()
        self._terminated = columns.flags("terminations")
        ended = self._terminated | (columns.flags("truncations") if "truncations" in columns else False)
        self._infos = {
            key: (columns.step_texts if absent == "" else columns.flags)(key).tolist()
            for key, absent in STEP_INFO.items()
            if key in columns
        }
        atari = is_atari(config.env)
        self._observations = [columns.observations(field, atari) for field in spec.fields]
        if any(NEXT + array_name(field) in columns for field in spec.fields):
            ended = self._add_last_observations(
                ended, [columns.observations(each, atari, NEXT) for each in spec.fields]
            )
        columns.check_names(spec)
        self._spans = self._split(ended)
        self.steps = columns.steps

    def __iter__(self) -> Iterator[Played]:
        # A true end needs no successor, except that hindsight reads the achieved goal from it.
        needs_successor = self._config.buffer.her and self._spec.has_goals
        for steps, first, whole in self._spans:
            frames = [self._frame(first + t, last=t == len(steps)) for t in range(len(steps) + whole)]
            if not whole and self._terminated[steps[-1]] and not needs_successor:
                frames.append(frames[-1])
            if kept := steps[: len(frames) - 1]:
                yield self._played(frames, slice(kept.start, kept.stop))._replace(lost_a_step=kept != steps)

    def _add_last_observations(self, ended: np.ndarray, successors: list[np.ndarray]) -> np.ndarray:
        """Returns the ends, with one wherever a step did not lead to the next row's observation."""
        ended = ended.copy()
        ended[-1:] = True
        for field, now, then in zip(self._spec.fields, self._observations, successors, strict=True):
            if not len(now) == len(then) == len(ended):
                name = array_name(field)
                self._columns.refuse(NEXT + name, f"and '{name}' need {len(ended)} rows each, one for each action.")
            ended[:-1] |= (then[:-1] != now[1:]).any(axis=tuple(range(1, now.ndim)))
        last = np.flatnonzero(ended)
        self._observations = [
            np.insert(now.astype(np.result_type(now, then)), last + 1, then[last], axis=0)
            for now, then in zip(self._observations, successors, strict=True)
        ]
        return ended

    def _split(self, ended: np.ndarray) -> list[Span]:
        steps = len(ended)
        stops = [*(np.flatnonzero(ended[:-1]) + 1).tolist(), steps] if steps else []
        names, rows = [array_name(field) for field in self._spec.fields], len(self._observations[0])
        if rows not in (steps, steps + 1, steps + len(stops)):
            self._columns.refuse(
                names[0],
                f"has {rows} rows for {steps} steps in {len(stops)} episode(s). Give one for each step, and one more "
                "at the end of each episode. Mark an episode that was cut off in 'truncations'.",
            )
        for name, values in zip(names, self._observations, strict=True):
            if len(values) != rows:
                self._columns.refuse(name, f"has {len(values)} rows, but '{names[0]}' has {rows}. Give as many.")
        each = rows == steps + len(stops)
        return [
            Span(range(start, stop), start + i * each, each or (stop == steps and rows > steps))
            for i, (start, stop) in enumerate(zip([0, *stops], stops, strict=False))
        ]

    def _frame(self, row: int, last: bool) -> Frame:
        root: dict[Any, Any] = {"info": {}}
        for field, values in zip(self._spec.fields, self._observations, strict=True):
            *parents, key = ("info", ACTION_MASK) if field.kind == "mask" and not field.path else ("obs", *field.path)
            node = root
            for parent in parents:
                node = node.setdefault(parent, {})
            node[key] = values[row]
        try:
            return self._codec.encode(root["obs"], root["info"], last)
        except RunnerError as error:  # too long a text, or a mask that allows nothing
            suspects = [array_name(field) for field in self._spec.fields if field.kind in ("text", "mask")]
            self._columns.refuse("' or '".join(suspects), f"is wrong in row {row}. {error}")

    def _played(self, frames: list[Frame], steps: slice) -> Played:
        env, rewards, terminals = self._config.env, self._rewards[steps], self._terminated[steps]
        info = {key: values[steps.stop - 1] for key, values in self._infos.items()}
        numbers = {"is_success": float(info["is_success"])} if "is_success" in info else {}
        mission = info.get("hindsight_mission") or None
        episode = Episode(float(rewards.sum()), len(rewards), not terminals[-1], numbers, None, mission)
        if env.life_loss and "life_lost" in self._infos:
            terminals = terminals | self._infos["life_lost"][steps]
        rewards = rewards.clip(-1, 1) if env.clip_rewards else rewards
        return Played(frames, self._actions[steps], rewards.tolist(), terminals.tolist(), episode)
