"""Writing an evaluation's episodes as traces."""

import io
import itertools
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from dqn_runner.envs.actions import numbers_of
from dqn_runner.envs.masks import flags_of
from dqn_runner.envs.resets import last_of_episode
from dqn_runner.envs.scores import as_reward
from dqn_runner.envs.spec import ACTION_MASK, success_of
from dqn_runner.envs.timesteps import TimeSteps
from dqn_runner.errors import InputError, RunError
from dqn_runner.traces.layout import FORMAT_VERSION, MASKS, STEP_INFO, leaves

Columns = dict[str, list[Any]]


class Recorder:
    """Watches an evaluation in an env that `tap` has wrapped, and writes a file for each episode."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._episodes: list[Columns] = []

    def tap(self, env: gym.Env) -> gym.Env:
        return Tap(env, self._episodes.append)

    def open(self) -> int:
        """Make the folder. Returns how many recorded episodes it holds already."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self._folder).close()
            names = [re.fullmatch(r"episode_(\d+)\.npz", path.name) for path in self._folder.iterdir()]
        except OSError as error:
            raise InputError(f"--record cannot write to {self._folder} ({error.strerror}). Name a folder.") from error
        taken = [int(name[1]) for name in names if name]
        self._numbers = itertools.count(max(taken, default=-1) + 1)
        return len(taken)

    def before_step(self, pool: object, values: np.ndarray, action: int) -> None:
        pass

    def after_step(self, steps: TimeSteps, over: bool) -> None:
        if not over:
            return
        columns = self._episodes.pop()
        if not steps.episodes:
            columns["truncations"][-1] = True
        for key, absent in STEP_INFO.items():
            values = columns.pop(key)
            if any(value is not None for value in values):
                columns[key] = [type(absent)(value or absent) for value in values]
        arrays: dict[str, Any] = {name: np.array(rows) for name, rows in columns.items()}
        content = io.BytesIO()
        np.savez_compressed(content, format_version=FORMAT_VERSION, **arrays)
        self._write(content.getvalue())

    def _write(self, content: bytes) -> None:
        for number in self._numbers:
            path = self._folder / f"episode_{number:06d}.npz"
            try:
                with path.open("xb") as file:
                    file.write(content)
                return
            except FileExistsError:  # another recording shares the folder
                continue
            except OSError as error:
                path.unlink(missing_ok=True)
                raise RunError(f"Cannot write {path} ({error.strerror}). The episodes before it are whole.") from error


class Tap(gym.Wrapper):
    """Copies what the env gives and takes, before any of it is encoded. `sink` gets each episode at its first step."""

    def __init__(self, env: gym.Env, sink: Callable[[Columns], None]) -> None:
        super().__init__(env)
        self._sink = sink

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._columns: Columns = defaultdict(list)
        self._observe(obs, info)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        columns = self._columns
        if "actions" not in columns:
            self._sink(columns)
        columns["actions"].append(numbers_of(action) if isinstance(action, dict | tuple) else np.array(action))
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            obs, info = last_of_episode(obs, info)
        columns["rewards"].append(as_reward(reward))
        columns["terminations"].append(bool(terminated))
        columns["truncations"].append(bool(truncated))
        for key in STEP_INFO:
            columns[key].append(success_of(info) if key == "is_success" else info.get(key))
        self._observe(obs, info)
        return obs, reward, terminated, truncated, info

    def _observe(self, obs: Any, info: dict[str, Any]) -> None:
        columns = self._columns
        for name, space, value in leaves(self.observation_space, obs):
            columns[name].append(value if isinstance(value, str) else np.array(value, space.dtype))
        mask = info.get(ACTION_MASK)
        if MASKS in columns:
            columns[MASKS].append(np.ones_like(columns[MASKS][0]) if mask is None else flags_of(mask))
        elif mask is not None and "actions" not in columns:
            columns[MASKS].append(flags_of(mask))
