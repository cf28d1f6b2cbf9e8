"""One env of a pool: its episodes, and the record that brings it back to the same step."""

from array import array
from collections.abc import Mapping
from math import isfinite
from typing import Any

import numpy as np

from dqn_runner.envs.layers import Layers
from dqn_runner.envs.make import Recipe
from dqn_runner.envs.spaces import Codec, describe
from dqn_runner.envs.spec import Episode, Frame, Spec, Step
from dqn_runner.errors import InputError, RunError, RunnerError
from dqn_runner.system.seeding import derive_seed

MAX_HISTORY = 50_000
"""An env that may hide state across episodes is replayed from its very first step, until it has made this many."""

_RESTART = -1  # in the record, where an action would be


class RecordedEnv:
    """Every episode is reset with a seed of its own, so the record is just where to start and the actions since."""

    def __init__(self, recipe: Recipe, index: int) -> None:
        self._recipe = recipe
        self._index = index
        self._clip = recipe.cfg.clip_rewards
        self._life_loss = recipe.cfg.life_loss
        self._logged = ("is_success", *recipe.cfg.log_info)
        self._build()
        try:
            self._codec = Codec(describe(self._env, recipe.cfg))
        except InputError:
            self.close()
            raise

    def spec(self) -> Spec:
        return self._codec.spec

    def reset(self, seed: int) -> Frame:
        """Start over, as if newly built."""
        return self._start_from(seed, 0, None)

    def restart(self) -> Frame:
        """Abandon this episode and start the next."""
        self._actions.append(_RESTART)
        return self._next_episode()

    def step(self, action: int) -> Step:
        self._length += 1
        try:
            obs, reward, terminated, truncated, info = self._env.step(self._codec.action(action))
            reward = float(reward)
            if not isfinite(reward):
                raise RunError(f"The reward is {reward}.")
            self._actions.append(action)
            self._score += reward
            ended = terminated or truncated
            self._frame = frame = self._codec.encode(obs, info, ended)
            episode = Episode(self._score, self._length, not terminated, self._numbers(info)) if ended else None
        except Exception as error:
            raise self._failure(error) from error
        if self._clip:
            reward = max(-1.0, min(1.0, reward))
        terminal = bool(terminated or (self._life_loss and info.get("life_lost")))
        if episode is None:
            return Step(frame, reward, terminal, info)
        return Step(frame, reward, terminal, dict(info), episode, self._next_episode())

    def render(self) -> Any:
        try:
            return self._env.render()
        except Exception as error:
            raise self._failure(error) from error

    def close(self) -> None:
        self._env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "origin": self._origin,
            "carried": self._carried,
            "actions": np.array(self._actions, np.int32),
            "episode": self._episode,
            "length": self._length,
            "score": self._score,
            "frame": dict(self._frame),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> tuple[Frame, bool]:
        """The newest frame, and whether the env is where it was. If it is not, it has begun a new episode."""
        try:
            self._start_from(state["seed"], state["origin"], state["carried"])
            for action in state["actions"].tolist():
                if action == _RESTART:
                    self.restart()
                else:
                    self.step(action)
            if self._matches(state):
                return self._frame, True
        except RunnerError:
            pass  # an env that has taken another course may well refuse the recorded actions
        return self._start_from(state["seed"], state["episode"] + 1, state["carried"]), False

    def _matches(self, state: Mapping[str, Any]) -> bool:
        counts = (self._episode, self._length, self._score) == (state["episode"], state["length"], state["score"])
        return counts and all(np.array_equal(value, state["frame"].get(name)) for name, value in self._frame.items())

    def _build(self) -> None:
        self._env = self._recipe.build()
        self._layers = Layers(self._env)
        self._used = False

    def _start_from(self, seed: int, episode: int, carried: list[Any] | None) -> Frame:
        if self._used and not self._layers.episodic:
            self.close()
            self._build()
        self._used = True
        self._seed, self._episode, self._length = seed, episode, 0
        self._open_record(carried)
        if carried is not None:
            try:
                self._layers.load_state_dict(carried)
            except Exception as error:
                raise self._failure(error) from error
        return self._begin()

    def _next_episode(self) -> Frame:
        self._episode += 1
        self._length = 0
        if not (self._layers.opaque and self._origin == 0 and len(self._actions) < MAX_HISTORY):
            try:
                self._open_record(self._layers.state_dict())
            except Exception as error:
                raise self._failure(error) from error
        return self._begin()

    def _open_record(self, carried: list[Any] | None) -> None:
        self._origin, self._carried, self._actions = self._episode, carried, array("i")

    def _begin(self) -> Frame:
        self._score = 0.0
        try:
            obs, info = self._env.reset(seed=derive_seed(self._seed, "env", self._index, self._episode))
            self._frame = self._codec.encode(obs, info)
        except Exception as error:
            raise self._failure(error) from error
        return self._frame

    def _numbers(self, info: Mapping[str, Any]) -> dict[str, float]:
        numbers = {}
        for key in self._logged:
            if info.get(key) is not None:
                try:
                    numbers[key] = float(np.asarray(info[key]).item())
                except (TypeError, ValueError):
                    raise RunError(f"info['{key}'] is logged, so it must be one number: {info[key]!r}.") from None
        return numbers

    def _failure(self, error: Exception) -> RunnerError:
        env_id = self._recipe.cfg.id
        if isinstance(error, InputError) and self._episode == self._length == 0:
            return InputError(f"{env_id}: {error}")
        moment = f"step {self._length}" if self._length else "the reset"
        cause = str(error) if isinstance(error, RunnerError) else f"{type(error).__name__}: {error}"
        return RunError(f"Env {self._index} ({env_id}) failed at {moment} of its episode {self._episode + 1}. {cause}")
