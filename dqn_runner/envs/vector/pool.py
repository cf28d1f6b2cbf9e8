"""A user's vector env as a pool. Nothing here is done env by env, but for the episodes that end."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.base import Pool, Progress
from dqn_runner.envs.bounds import Bounds
from dqn_runner.envs.carrying import WrapperStates
from dqn_runner.envs.describe import describe
from dqn_runner.envs.layers import Layers
from dqn_runner.envs.make import TRAIN_WRAPPERS_CHANGE, Recipe
from dqn_runner.envs.recorded import CHECK_EVERY, CHECK_FIRST
from dqn_runner.envs.scores import Scores, kept_numbers
from dqn_runner.envs.spec import Episode, Frame
from dqn_runner.envs.timesteps import BEGAN, ENDED, MOVED, TimeSteps, fill_stacks, push_frames
from dqn_runner.envs.vector.books import Books
from dqn_runner.envs.vector.codec import BatchCodec
from dqn_runner.envs.vector.driver import Driver, Info, as_arrays, final_info_of, final_obs_of, info_of
from dqn_runner.envs.vector.first import FirstEnv
from dqn_runner.envs.vector.record import MARK_EVERY, Record, Route
from dqn_runner.errors import InputError, RunError, RunnerError, brief, caution
from dqn_runner.system.seeding import derive_seed


class _Listener:
    """Keeps what an inner layer's `step` last gave, as `Tally` does for a single env."""

    def __init__(self, layer: Any) -> None:
        self._step, layer.step = layer.step, self

    def __call__(self, actions: Any) -> Any:
        result = self._step(actions)
        self.obs, rewards = result[:2]
        self.rewards = rewards.clone() if hasattr(rewards, "clone") else np.array(rewards)  # a wrapper may change them
        return result


class VectorPool(Pool):
    can_rest = False
    _info: Info  # the latest

    def __init__(self, cfg: EnvConfig, num_envs: int, seed: int, *, training: bool = True) -> None:
        """For evaluation, a function that takes no `num_envs` decides the number."""
        if cfg.parallel:
            raise InputError(f"{cfg.id} is a vector env, which steps its envs by itself. Set env.parallel=false.")
        if cfg.episodic and training:
            caution(
                "env.episodic has no effect on a vector env's resume, as its episodes cannot be replayed one by one."
            )
        self._cfg, self._recipe = cfg, replace(Recipe.resolve(cfg, training=training), num_envs=num_envs)
        self._scores, self._turns = Scores(cfg), 0
        self._build()
        try:
            if training and self._driver.num_envs != num_envs:
                size = self._driver.num_envs
                raise InputError(f"num_envs={num_envs}, but {cfg.id} has {size} envs. Set num_envs={size}.")
            notes: list[str] = []
            spec = describe(FirstEnv(self._driver.env), cfg, notes)
            super().__init__(spec, notes, TimeSteps(spec, self._driver.num_envs))
            self._bounds = Bounds(self._driver.env.single_observation_space, spec, cfg.check_bounds)
            self.reset(seed)
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int, learned: Mapping[str, Any] | None = None) -> None:
        self._learned, self._scores.changed = learned, False
        self._start_from(derive_seed(seed, "env"), None)

    def next_episodes(self) -> None:
        with self._naming_the_env():
            self._begin(derive_seed(self._history.seed, "next"), None)

    def finish_step(self) -> None:
        if self._recipe.training:
            if self._layers.whole and self._history.steps % MARK_EVERY == 0:
                self._history.mark({**self._present(), "stream": self._stream().state})
            self._history.add(self.steps.actions)
        self._advance(self.steps.actions)

    def abandon(self, i: int) -> Episode:
        with self._naming_the_env():
            return self._episode(i, True, info_of(self._info, i))

    def close(self) -> None:
        try:
            self._stack.top.close()
        except (Exception, SystemExit) as error:
            caution(f"{self._cfg.id} failed to close ({brief(error)}).")

    def _build(self) -> None:
        self._stack = stack = self._recipe.build()
        self._layers, self._used = Layers(stack.top), False
        self._wrappers = WrapperStates(stack.task, self._cfg.reset_options, self._cfg.episodic)
        self.episodic = self._layers.episodic
        self._task = None if stack.top is stack.task else _Listener(stack.task)
        self._bare = None if stack.task is stack.bare else _Listener(stack.bare)
        with self._naming_the_env():
            self._driver = Driver(stack.top, self._cfg.reset_options)

    def _start_from(self, seed: int, carried: list[Any] | None) -> None:
        if self._used and not self.episodic:
            self.close()
            self._build()
        self._used, self._turns = True, 0
        self._batches = BatchCodec(self.codec, self._driver)
        with self._naming_the_env():
            if self._learned is not None:
                self._wrappers.load(self._learned, frozen=not self._recipe.training)
            if carried is not None:
                self._layers.load_state_dict(carried)
            self._begin(seed, carried)
            self._wrappers.note_first_reset()

    def _begin(self, seed: int, carried: list[Any] | None) -> None:
        steps, count = self.steps, self.num_envs
        self._history = Record(self._cfg.id, count, self.spec.num_actions, seed, carried)
        self._books = Books(steps, self._driver.mode, self._cfg.clip_rewards)
        obs, self._info = self._driver.reset(seed)
        push_frames(steps.obs, self._batches.encode(obs, self._info, self._books.ended))
        fill_stacks(steps.obs, np.arange(count))
        self._bounds.check(obs)
        steps.events[:], steps.episodes = BEGAN, {}

    def _advance(self, actions: np.ndarray) -> None:
        self._turns += 1
        try:
            self._take_step(actions)
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error

    def _take_step(self, actions: np.ndarray) -> None:
        steps, driver, books = self.steps, self._driver, self._books
        obs, rewards, terminated, truncated, info = driver.step(self._batches.actions(actions))
        task = self._heard(self._task, rewards)
        own, over, self._info = self._heard(self._bare, task), terminated | truncated, info
        if not driver.declares_mode:
            self._check_next_step(own, over, info)
        lost = self._cfg.life_loss and "life_lost" in info
        terminal = terminated | driver.column("life_lost", info["life_lost"], bool) if lost else terminated
        books.enter((rewards, task, own), terminal, over)

        # With `SameStep`, an env that has ended shows its next episode, which needs a mask like any other.
        same_step = driver.mode is AutoresetMode.SAME_STEP
        if self._cfg.keep_info and self._recipe.training:
            self._keep_info(as_arrays(info), same_step)
        frames = self._batches.encode(obs, info, books.resetting if same_step else books.ended)
        push_frames(steps.obs, frames)
        if self._turns <= CHECK_FIRST or self._turns % CHECK_EVERY == 0:
            self._check(obs, frames)
        steps.episodes = {}
        if books.any_ended:
            ended, info = books.ended.nonzero()[0], as_arrays(info)
            for env in ended.tolist():
                self._end(env, terminated[env], info, same_step)
            if driver.mode is AutoresetMode.DISABLED:
                for name, first in self._batches.encode(*driver.reset_some(books.ended), ~books.ended, ended).items():
                    steps.obs[name][ended, -1] = first
        if books.any_began:
            fill_stacks(steps.obs, books.began)

    def _keep_info(self, info: Info, same_step: bool) -> None:
        for env in (self.steps.events & MOVED).nonzero()[0].tolist():
            own = final_info_of(info, env) if same_step and self._books.ended[env] else info_of(info, env)
            self.steps.info[env] = kept_numbers(own, self._cfg.keep_info)

    def _heard(self, listener: _Listener | None, outer: np.ndarray) -> np.ndarray:
        return outer if listener is None else self._driver.column("reward", listener.rewards, float)

    def _end(self, env: int, terminated: bool, info: Info, same_step: bool) -> None:
        steps, own = self.steps, final_info_of(info, env) if same_step else info_of(info, env)
        last = self.codec.encode(final_obs_of(info, env), own, True) if same_step else None
        for name, final in steps.final.items():
            final[env] = steps.obs[name][env, -1] if last is None else last[name]
        steps.episodes[env] = self._episode(env, not terminated, own)

    def _episode(self, env: int, truncated: bool, info: Info) -> Episode:
        sums, length = self._books.sums, self._books.lengths.item(env)
        return self._scores.episode(
            sums.item(0, env), sums.item(1, env) if self._bare else None, length, truncated, info
        )

    def _check(self, obs: Any, frames: Frame) -> None:
        self._bounds.check(obs, self._turns <= CHECK_FIRST)
        if self._turns == CHECK_FIRST // 4:
            self._bounds.note_dim_pixels()
        if self._task:
            unaided = self._batches.encode(as_arrays(self._task.obs), self._info, np.ones(self.num_envs, bool))
            if not all(np.array_equal(unaided[name], value) for name, value in frames.items()):
                raise InputError(TRAIN_WRAPPERS_CHANGE.format("observations"))

    def _check_next_step(self, rewards: np.ndarray, ended: np.ndarray, info: Info) -> None:
        """An env that declares no mode is taken to have Gymnasium's default, until it shows otherwise."""
        resetting = self._books.resetting
        if "final_obs" in info or "final_observation" in info or rewards[resetting].any() or ended[resetting].any():
            raise InputError(
                "It declares no autoreset mode, and does not spend the step after an end on its reset, as NextStep "
                "has it. Set its metadata['autoreset_mode'] to the gymnasium.vector.AutoresetMode that it follows."
            )

    @contextmanager
    def _naming_the_env(self) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error

    def _failure(self, error: BaseException) -> RunnerError:
        if isinstance(error, InputError) and not self._turns:
            return InputError(f"{self._cfg.id}: {error}")
        moment = f"its step {self._turns:,}" if self._turns else "its reset"
        return RunError(f"The vector env {self._cfg.id} failed at {moment}. {brief(error)}")

    def _read_wrapper_states(self) -> dict[str, Any]:
        with self._naming_the_env():
            return self._wrappers.state_dict()

    def _stream(self) -> np.random.BitGenerator:
        return self._stack.top.unwrapped.np_random.bit_generator

    def _present(self) -> dict[str, Any]:
        with self._naming_the_env():
            return {"layers": self._layers.state_dict(), "books": self._books.state_dict()}

    def _record(self) -> dict[str, Any]:
        facts = {"learned": self._learned, "reward_changed": self._scores.changed}
        return {"history": self._history.state_dict(), **facts, **self._present()}

    def _restore(self, state: Mapping[str, Any], progress: Progress) -> None:
        saved, history = state["envs"], self._history
        history.load_state_dict(saved["history"])
        self._learned = saved.get("learned")
        if any(self._follow(history, route, progress) and self._is_at(state) for route in history.routes()):
            self._history, self.steps.events[:] = history, 0
        else:
            self._start_from(derive_seed(history.seed, "lost", history.steps), saved["layers"])
            self.steps.events[~saved["books"]["resetting"]] |= ENDED
        self._scores.changed = saved["reward_changed"]

    def _follow(self, history: Record, route: Route, progress: Progress) -> bool:
        """An env that has taken another course may well refuse the recorded actions."""
        try:
            self._start_from(history.seed, history.carried)
            if (mark := route.mark) is not None:
                with self._naming_the_env():
                    self._stream().state = mark["stream"]
                    self._layers.load_state_dict(mark["layers"])
                self._books.load_state_dict(mark["books"])
                self._turns = mark["steps"]
            for done, actions in enumerate(route.actions):
                if done % 16 == 0:
                    progress(done * self.num_envs, route.actions.size, 0)
                self._advance(actions)
        except RunnerError:
            return False
        return True

    def _is_at(self, state: Mapping[str, Any]) -> bool:
        same_frames = all(np.array_equal(obs[:, -1], state["obs"][name][:, -1]) for name, obs in self.obs.items())
        return same_frames and all(
            np.array_equal(value, state["envs"]["books"][name]) for name, value in self._books.state_dict().items()
        )
