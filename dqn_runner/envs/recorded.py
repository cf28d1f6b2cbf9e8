"""One env of a pool: its episodes, and the record that brings it back to the same step."""

import inspect
from array import array
from collections.abc import Mapping
from contextlib import suppress
from math import isfinite
from typing import Any

import numpy as np

from dqn_runner.envs.bounds import Bounds
from dqn_runner.envs.layers import Layers, freeze, is_a, wrapper_states
from dqn_runner.envs.make import TRAIN_WRAPPERS_CHANGE, Recipe
from dqn_runner.envs.scores import Scores, as_reward
from dqn_runner.envs.spaces import Codec, describe
from dqn_runner.envs.spec import Episode, Frame, Spec, Step, success_of
from dqn_runner.errors import InputError, RunError, RunnerError, brief, caution
from dqn_runner.system.seeding import derive_seed

MAX_HISTORY = 50_000
"""An env that may hide state across episodes is replayed from its very first step, until it has made this many."""

CHECK_FIRST, CHECK_EVERY = 128, 127
"""The costlier checks look at an env's first steps, then at one in so many: a prime, out of step with episodes."""

_NUMBERS = int, np.number
_RESTART = -1  # in the record, where an action would be
_OLD_API = "It follows the old gym interface, with {}. Set env.legacy=true."


class RecordedEnv:
    """Every episode is reset with a seed of its own, so the record is just where to start and the actions since."""

    def __init__(self, recipe: Recipe, index: int) -> None:
        self._recipe = recipe
        self._index = index
        self._clip = recipe.cfg.clip_rewards
        self._life_loss = recipe.cfg.life_loss
        self._frozen: Mapping[str, Any] | None = None
        self._notes: list[str] = []
        self._seeds: dict[tuple[int, int], int] = {}
        self._checks = self._unchecked = self._episode = self._length = 0
        self._build()
        try:
            self._codec = Codec(describe(self._env, recipe.cfg, self._notes))
        except InputError:
            self.close()
            raise
        self._bounds = Bounds(self._env.observation_space, self._codec.spec, recipe.cfg.check_bounds)

    def describe(self) -> tuple[Spec, list[str]]:
        return self._codec.spec, self._notes

    def reset(self, seed: int, frozen: Mapping[str, Any] | None = None) -> Frame:
        """Start over, as if newly built. With `frozen`, the wrappers are held at those states."""
        self._frozen = frozen
        return self._start_from(seed, 0, None)

    def restart(self) -> tuple[Episode, Frame]:
        """Abandon this episode and start the next."""
        self._actions.append(_RESTART)
        return self._ended(True, self._info), self._next_episode()

    def step(self, action: int) -> Step:
        self._length += 1
        try:
            obs, reward, terminated, truncated, info = self._env.step(self._codec.action(action))
            if type(reward) is not float:
                reward = float(reward) if isinstance(reward, _NUMBERS) else as_reward(reward)
            if not isfinite(reward):
                raise RunError(f"The reward is {reward}.")
            self._actions.append(action)
            self._score += reward
            self._info = info
            ended = terminated or truncated
            self._frame = frame = self._codec.encode(obs, info, ended)
            self._unchecked -= 1
            if self._unchecked < 0:
                self._check(obs, info)
            episode = self._ended(not terminated, info) if ended else None
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error
        if self._clip:
            reward = max(-1.0, min(1.0, reward))
        terminal = bool(terminated or (self._life_loss and info.get("life_lost")))
        if episode is None:
            return tuple.__new__(Step, (frame, reward, terminal, info, None, None))  # twice as quick as Step(...)
        return Step(frame, reward, terminal, dict(info), episode, self._next_episode())

    def render(self) -> Any:
        try:
            return self._env.render()
        except Exception as error:
            raise self._failure(error) from error

    def close(self) -> None:
        try:
            self._env.close()
        except (Exception, SystemExit) as error:
            caution(f"{self._recipe.cfg.id} failed to close ({brief(error)}).")

    def wrapper_states(self) -> dict[str, Any]:
        try:
            return wrapper_states(self._stack.task)
        except Exception as error:
            raise self._failure(error) from error

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "origin": self._origin,
            "carried": self._carried,
            "actions": np.array(self._actions, np.int32),
            "episode": self._episode,
            "carried_into_episode": self._carried_into_episode,
            "length": self._length,
            "score": self._score,
            "frame": dict(self._frame),
            "reward_changed": self._scores.changed,
        }

    def begin_replay(self, state: Mapping[str, Any]) -> tuple[int, int]:
        """Returns the steps to replay, and how many of them belong to episodes that have ended."""
        origin, carried, actions = state["origin"], state["carried"], state["actions"].tolist()
        at_hand = state.get("carried_into_episode", None if self._layers.state_dict() else [])
        if not self._layers.opaque and at_hand is not None and origin < state["episode"]:
            origin, carried, actions = state["episode"], at_hand, actions[len(actions) - state["length"] :]
        self._saved, self._to_replay = state, actions[::-1]
        try:
            self._start_from(state["seed"], origin, carried)
        except RunnerError:
            self._to_replay, self._episode = [], -1
        self._scores.changed = state.get("reward_changed", False)
        return len(self._to_replay), max(0, len(self._to_replay) - state["length"])

    def replay(self, most: int) -> int:
        """Returns how many steps are left."""
        try:
            for _ in range(min(most, len(self._to_replay))):
                action = self._to_replay.pop()
                self.restart() if action == _RESTART else self.step(action)
        except RunnerError:  # an env that has taken another course may well refuse the recorded actions
            self._to_replay, self._episode = [], -1
        return len(self._to_replay)

    def end_replay(self) -> tuple[Frame, bool]:
        """The newest frame, and whether the env is where it was. If it is not, it has begun a new episode."""
        state = self._saved
        counts = (self._episode, self._length, self._score) == (state["episode"], state["length"], state["score"])
        if counts and all(np.array_equal(value, state["frame"].get(name)) for name, value in self._frame.items()):
            return self._frame, True
        carried = state.get("carried_into_episode") or state["carried"]
        return self._start_from(state["seed"], state["episode"] + 1, carried), False

    def _build(self) -> None:
        self._stack = self._recipe.build()
        self._env, self._scores = self._stack.top, Scores(self._stack)
        self._layers = Layers(self._env, self._recipe.cfg.episodic)
        self._used = False

    def _start_from(self, seed: int, episode: int, carried: list[Any] | None) -> Frame:
        if self._used and not self._layers.episodic:
            self.close()
            self._build()
        self._used, self._scores.changed = True, False
        self._seed, self._episode, self._length, self._score = seed, episode, 0, 0.0
        self._open_record(carried)
        self._carried_into_episode = carried
        try:
            if carried is not None:
                self._layers.load_state_dict(carried)
            if self._frozen is not None:
                freeze(self._stack.task, self._frozen)
        except Exception as error:
            raise self._failure(error) from error
        return self._begin()

    def _next_episode(self) -> Frame:
        self._episode += 1
        self._length = 0
        try:
            self._carried_into_episode = self._layers.state_dict()
        except Exception as error:
            raise self._failure(error) from error
        if not (self._layers.opaque and self._origin == 0 and len(self._actions) < MAX_HISTORY):
            self._open_record(self._carried_into_episode)
        return self._begin()

    def _open_record(self, carried: list[Any] | None) -> None:
        self._origin, self._carried, self._actions = self._episode, carried, array("i")

    def _begin(self) -> Frame:
        self._score = 0.0
        try:
            result = self._env.reset(seed=self._episode_seed())
            if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
                raise InputError(_OLD_API.format("a reset that returns no info"))
            obs, self._info = result
            self._frame = self._codec.encode(obs, self._info)
            if self._checks < CHECK_FIRST:
                self._bounds.check(obs)
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error
        self._scores.begin()
        return self._frame

    def _episode_seed(self) -> int:
        """Worked out several at a time, which is far quicker than one in a while."""
        if (key := (self._seed, self._episode)) not in self._seeds:
            episodes = range(self._episode, self._episode + min(1 + self._episode, 32))
            self._seeds = {(self._seed, each): derive_seed(self._seed, "env", self._index, each) for each in episodes}
        return self._seeds[key]

    def _check(self, obs: Any, info: Mapping[str, Any]) -> None:
        self._checks += 1
        self._unchecked = CHECK_EVERY - 1 if self._checks >= CHECK_FIRST else 0
        self._bounds.check(obs, self._checks <= CHECK_FIRST)
        if self._checks == CHECK_FIRST // 4:
            self._bounds.note_dim_pixels()
        task, bare = self._scores.task, self._scores.bare
        if task and task.obs is not obs:
            unaided = self._codec.encode(task.obs, info, True)
            if not all(np.array_equal(unaided[name], value) for name, value in self._frame.items()):
                raise InputError(TRAIN_WRAPPERS_CHANGE.format("observations"))
        if bare and self._length == 1 and bare.steps > 1 and is_a(self._env.unwrapped, "AtariEnv"):
            caution(
                f"An Atari step is 4 frames already, and env.wrappers repeat it: each action now lasts "
                f"{4 * bare.steps} frames. Leave the frame-skip wrapper out, unless you mean that."
            )

    def _ended(self, truncated: bool, info: Mapping[str, Any]) -> Episode:
        numbers = {}
        for key, value in {
            "is_success": success_of(info),
            **{key: info.get(key) for key in self._recipe.cfg.log_info},
        }.items():
            if value is not None:
                try:
                    number = float(np.asarray(value).item())
                except (TypeError, ValueError):
                    raise RunError(f"info['{key}'] is logged, so it must be one number: {value!r}.") from None
                if isfinite(number):
                    numbers[key] = number
        score, raw = self._scores.of(self._score)
        return Episode(score, self._length, truncated, numbers, raw)

    def _failure(self, error: BaseException) -> RunnerError:
        env_id, first = self._recipe.cfg.id, self._episode == 0 and self._length <= 1
        if first and isinstance(error, TypeError | ValueError) and (sign := self._sign_of_old_api()):
            error = InputError(_OLD_API.format(sign))
        if isinstance(error, InputError) and self._episode == self._length == 0:
            return InputError(f"{env_id}: {error}")
        moment = f"step {self._length}" if self._length else "the reset"
        cause = f"It called sys.exit({error.code!r})." if isinstance(error, SystemExit) else brief(error)
        return RunError(f"Env {self._index} ({env_id}) failed at {moment} of its episode {self._episode + 1}. {cause}")

    def _sign_of_old_api(self) -> str | None:
        """The run is over, so the env may be asked once more."""
        base = self._env.unwrapped
        if self._recipe.cfg.legacy:
            return None
        if not self._length:
            parameters = inspect.signature(base.reset).parameters.values()
            seeded = any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters)
            return None if seeded else "a reset that takes no seed"
        with suppress(Exception):
            if len(base.step(base.action_space.sample())) == 4:
                return "a step that returns four values"
        return None
