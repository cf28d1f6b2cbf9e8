"""One env of a pool: its episodes, and the record that brings it back to the same step."""

import time
from array import array
from collections.abc import Mapping
from functools import partial
from math import isfinite, nan
from typing import Any
from weakref import WeakSet

import numpy as np

from dqn_runner.envs.bounds import Bounds
from dqn_runner.envs.carrying import WrapperStates
from dqn_runner.envs.codec import Codec
from dqn_runner.envs.describe import describe
from dqn_runner.envs.faults import OLD_API, failure
from dqn_runner.envs.layers import Layers, is_a
from dqn_runner.envs.make import TRAIN_WRAPPERS_CHANGE, Recipe, Stack
from dqn_runner.envs.resets import last_of_episode, reset
from dqn_runner.envs.scores import Scores, as_reward, kept_numbers, tallies
from dqn_runner.envs.sharing import Sharing
from dqn_runner.envs.spare import Spare
from dqn_runner.envs.spec import FIRST_MOVERS_SCORE, TURN_PASSED, Episode, Frame, Spec
from dqn_runner.envs.timesteps import Slot
from dqn_runner.errors import InputError, RunError, RunnerError, brief, caution
from dqn_runner.system.seeding import derive_seed

MAX_HISTORY = 50_000
"""An env that may hide state across episodes is replayed from its very first step, until it has made this many."""

CHECK_FIRST, CHECK_EVERY = 128, 127
"""The costlier checks look at an env's first steps, then at one in so many: a prime, out of step with episodes."""

_NUMBERS = int, np.number
_RESTART = -1  # in the record, where an action would be
_OPEN: "WeakSet[RecordedEnv]" = WeakSet()  # in this process


class RecordedEnv:
    """Every episode is reset with a seed of its own, so the record is just where to start and the actions since."""

    slot: Slot  # where each step is written. Its group sets it

    def __init__(self, recipe: Recipe, index: int, first: "RecordedEnv | None" = None) -> None:
        """`first` is the first of its pool in this process, if that is another."""
        self._recipe = recipe
        self._index, self._is_new = index, True
        self._feigned: list[Any] = []
        self._score = 0.0
        self._clip, self._kept = recipe.cfg.clip_rewards, recipe.cfg.keep_info * recipe.training
        self._life_loss, self._is_game = recipe.cfg.life_loss, recipe.cfg.game
        self._learned: Mapping[str, Any] | None = None
        self._notes: list[str] = []
        self._seeds: dict[tuple[int, int], int] = {}
        self._checks = self._unchecked = self._episode = self._length = 0
        started = time.perf_counter()
        self._build()
        self._scores, self._spare = Scores(recipe.cfg), Spare(recipe, time.perf_counter() - started)
        try:
            self._codec = Codec(describe(self._env, recipe.cfg, self._notes))
        except InputError:
            self.close()
            raise
        self._bounds = Bounds(self._env.observation_space, self._codec.spec, recipe.cfg.check_bounds)
        self._sharing: Sharing = first._sharing if first else Sharing(recipe, self._env, self._codec.action(0))

    def describe(self) -> tuple[Spec, list[str], bool]:
        return self._codec.spec, self._notes, self._layers.episodic

    def reset(self, seed: int, learned: Mapping[str, Any] | None = None) -> None:
        """As `Pool.reset`."""
        self._learned = learned
        self._start_from(seed, 0, None)

    def restart(self) -> Episode:
        """Abandon this episode and start the next."""
        self._actions.append(_RESTART)
        episode = self._ended(True, self._info)
        self.slot.rest()
        self._next_episode()
        return episode

    def step(self, action: int) -> Episode | None:
        self._length += 1
        try:
            obs, reward, terminated, truncated, info = self._env.step(self._codec.sound_action(action))
            if type(reward) is not float:
                reward = float(reward) if isinstance(reward, _NUMBERS) else as_reward(reward)
            if not isfinite(reward):
                raise RunError(f"The reward is {reward}.")
            self._actions.append(action)
            self._score = info[FIRST_MOVERS_SCORE] if self._is_game else self._score + reward
            if ended := terminated or truncated:
                obs, info = last_of_episode(obs, info)
            self._info = info
            if self._kept:
                self.slot.info[:] = kept_numbers(info, self._kept)
            frame = self._codec.encode(obs, info, ended)
            self._unchecked -= 1
            if self._unchecked < 0:
                self._check(obs, info, frame)
            episode = self._ended(not terminated, info) if ended else None
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error
        if self._clip:
            reward = max(-1.0, min(1.0, reward))
        terminal = bool(terminated or (self._life_loss and info.get("life_lost")))
        (self.slot.move if episode is None else self.slot.end)(frame, reward, terminal)
        if self._is_game and info[TURN_PASSED]:
            self.slot.pass_turn()
        if episode is not None:
            self._next_episode()
            if self._feigned:
                return self._in_mid_game(episode)
        return episode

    def _in_mid_game(self, episode: Episode) -> Episode:
        """A wrapper ended it, and did not reset what it wraps."""
        if self._task in self._feigned:
            return episode._replace(goes_on=True)
        self._scores.changed = True
        caution(
            "A wrapper in env.wrappers ends episodes while the game goes on, so a return is a part's, such as one "
            "life's. The whole game's is the raw return. To learn from lives and score games, set env.life_loss=true "
            "in its place, or move it to env.train_wrappers."
        )
        return episode._replace(raw_score=nan)

    def reset_ahead(self, turn: int, other_workers: int) -> bool:
        """Returns whether it did."""
        if due := self._layers.episodic and self._spare.is_due(turn, other_workers):
            self._spare.prepare(self._episode_seed(self._episode + 1))
        return due

    def render(self) -> Any:
        try:
            return self._env.render()
        except Exception as error:
            raise self._failure(error) from error

    def close(self) -> None:
        _OPEN.discard(self)
        try:
            self._env.close()
            self._spare.close()
        except (Exception, SystemExit) as error:
            caution(f"{self._recipe.cfg.id} failed to close ({brief(error)}).")

    def wrapper_states(self) -> dict[str, Any]:
        try:
            return self._wrappers.state_dict()
        except Exception as error:
            raise self._failure(error) from error

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "learned": self._learned,
            "origin": self._origin,
            "carried": self._carried,
            "actions": np.array(self._actions, np.int32),
            "episode": self._episode,
            "carried_into_episode": self._carried_into_episode,
            "length": self._length,
            "score": self._score,
            "frame": self.slot.frame(),
            "reward_changed": self._scores.changed,
        }

    def begin_replay(self, state: Mapping[str, Any]) -> tuple[int, int]:
        """Returns the steps to replay, and how many of them belong to episodes that have ended."""
        origin, carried, actions = state["origin"], state["carried"], state["actions"].tolist()
        at_hand = state.get("carried_into_episode", None if self._layers.state_dict() else [])
        if not self._layers.opaque and at_hand is not None and origin < state["episode"]:
            origin, carried, actions = state["episode"], at_hand, actions[len(actions) - state["length"] :]
        self._saved, self._to_replay, self._learned = state, actions[::-1], state.get("learned")
        if self._layers.opaque and origin:
            caution(
                f"This resume is not exact if {self._recipe.cfg.id} or a wrapper keeps anything from one episode to "
                f"the next: that is replayed only for an env's first {MAX_HISTORY:,} steps. Give it state_dict and "
                "load_state_dict or, if it keeps nothing, set env.episodic=true."
            )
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

    def end_replay(self) -> bool:
        """Whether the env is where it was. If it is not, it has begun a new episode."""
        state = self._saved
        counts = (self._episode, self._length, self._score) == (state["episode"], state["length"], state["score"])
        if counts and all(np.array_equal(value, state["frame"].get(name)) for name, value in self.slot.frame().items()):
            return True
        carried = state.get("carried_into_episode") or state["carried"]
        self._start_from(state["seed"], state["episode"] + 1, carried)
        return False

    def _build(self) -> None:
        cfg = self._recipe.cfg
        self._take(self._recipe.build_single())
        self._layers = Layers(self._env, cfg.episodic)
        self._wrappers = WrapperStates(self._stack.task, cfg.reset_options, cfg.episodic)
        _OPEN.add(self)
        self._used = False

    def _take(self, stack: Stack) -> None:
        self._stack, self._env = stack, stack.top
        self._task, self._bare = (None, None) if self._is_game else tallies(stack)

    def _start_from(self, seed: int, episode: int, carried: list[Any] | None) -> None:
        if self._used and not self._layers.episodic:
            self.close()
            self._build()
        self._used, self._scores.changed = True, False
        self._seed, self._episode, self._length, self._score = seed, episode, 0, 0.0
        self._open_record(carried)
        self._carried_into_episode = carried
        try:
            if self._learned is not None:
                self._wrappers.load(self._learned, frozen=not self._recipe.training)
            if carried is not None:
                self._layers.load_state_dict(carried)
        except Exception as error:
            raise self._failure(error) from error
        self.slot.rest()
        self._begin()
        self._wrappers.note_first_reset()

    def _next_episode(self) -> None:
        self._spare.note_episode(self._length)
        self._episode += 1
        self._length = 0
        try:
            self._carried_into_episode = self._layers.state_dict()
        except Exception as error:
            raise self._failure(error) from error
        if not (self._layers.opaque and self._origin == 0 and len(self._actions) < MAX_HISTORY):
            self._open_record(self._carried_into_episode)
        self._begin()

    def _open_record(self, carried: list[Any] | None) -> None:
        self._origin, self._carried, self._actions = self._episode, carried, array("i")

    def _begin(self) -> None:
        self._score = 0.0
        try:
            result = self._reset(self._episode_seed(self._episode))
            if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
                raise InputError(OLD_API.format("a reset that returns no info"))
            obs, self._info = result
            frame = self._codec.encode(obs, self._info)
            if self._checks < CHECK_FIRST:
                self._bounds.check(obs)
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error
        self._feigned = [tally for tally in dict.fromkeys((self._task, self._bare)) if tally and tally.begin()]
        self.slot.begin(frame)

    def _reset(self, seed: int) -> Any:
        if prepared := self._spare.exchange(self._stack, seed):
            self._take(prepared[0])
            return prepared[1]
        started, options = time.perf_counter(), self._recipe.cfg.reset_options
        watched, self._is_new = self._sharing.watching and not self._is_new, False
        if watched and sum(each._recipe.cfg.id == self._recipe.cfg.id for each in _OPEN) > 1:
            return self._sharing.around(partial(reset, self._env, seed, options))
        result = reset(self._env, seed, options)
        self._spare.note_reset(time.perf_counter() - started)
        return result

    def _episode_seed(self, episode: int) -> int:
        """Worked out several at a time, which is far quicker than one in a while."""
        if (key := (self._seed, episode)) not in self._seeds:
            episodes = range(episode, episode + min(1 + episode, 32))
            self._seeds = {(self._seed, each): derive_seed(self._seed, "env", *self._name(each)) for each in episodes}
        return self._seeds[key]

    def _name(self, episode: int) -> tuple[int, int]:
        """An evaluation's envs share out the episodes that one env would play, so their number changes none."""
        return (self._index, episode) if self._recipe.training else (0, episode * self._recipe.num_envs + self._index)

    def _check(self, obs: Any, info: Mapping[str, Any], frame: Frame) -> None:
        self._checks += 1
        self._unchecked = CHECK_EVERY - 1 if self._checks >= CHECK_FIRST else 0
        self._bounds.check(obs, self._checks <= CHECK_FIRST)
        if self._checks == CHECK_FIRST // 4:
            self._bounds.note_dim_pixels()
            self._wrappers.state_dict()  # one that cannot be handed over stops the run now
        task, bare = self._task, self._bare
        if task and task.obs is not obs:
            unaided = self._codec.encode(task.obs, info, True)
            if not all(np.array_equal(unaided[name], value) for name, value in frame.items()):
                raise InputError(TRAIN_WRAPPERS_CHANGE.format("observations"))
        if bare and self._checks == 1 and bare.steps > 1 and is_a(self._env.unwrapped, "AtariEnv"):
            caution(
                f"An Atari step is 4 frames already, and env.wrappers repeat it: each action now lasts "
                f"{4 * bare.steps} frames. Leave the frame-skip wrapper out, unless you mean that."
            )

    def _ended(self, truncated: bool, info: Mapping[str, Any]) -> Episode:
        score, raw = self._task.total if self._task else self._score, self._bare.total if self._bare else None
        return self._scores.episode(score, raw, self._task.steps if self._task else self._length, truncated, info)

    def _failure(self, error: BaseException) -> RunnerError:
        return failure(error, self._env, self._recipe.cfg, self._index, self._episode, self._length)
