"""The envs of a run: stepped together, reset at once when an episode ends, saved and restored without pickling."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.group import Group
from dqn_runner.envs.make import Recipe
from dqn_runner.envs.spaces import Codec, FrameStack
from dqn_runner.envs.spec import Episode, Frame, Spec, Step
from dqn_runner.envs.workers import Workers
from dqn_runner.errors import InputError

Progress = Callable[[int, int, int], None]
"""Told the steps replayed, all that there are to replay, and how many of those belong to episodes that have ended."""

_REPLAY_SLICE = 16


class EnvPool:
    """`obs` is what the policy sees. It is updated in place."""

    def __init__(
        self, cfg: EnvConfig, num_envs: int, seed: int, *, render_mode: str | None = None, training: bool = True
    ) -> None:
        recipe = Recipe.resolve(cfg, render_mode, training)
        self._wrapper_states: dict[str, Any] | None = None  # once it is known that there are none
        self.num_envs = num_envs
        self._envs = Workers(recipe, num_envs, seed) if cfg.parallel else Group(recipe, range(num_envs))
        try:
            described: tuple[Spec, list[str]] = self._envs.call("describe", {0: ()})[0]
            self.spec, self.notes = described
            self.codec = Codec(self.spec)
            self._stack = FrameStack(self.spec, num_envs)
            self.obs = self._stack.obs
            self.reset(seed)
        except BaseException:
            self.close()
            raise

    def frame(self, i: int) -> Frame:
        """Env i's newest."""
        return {name: batch[i, -1].copy() for name, batch in self.obs.items()}

    def step(self, actions: Sequence[int]) -> list[Step]:
        """Take one flat action index in each env. Where an episode ends, `obs` already shows the next one."""
        if len(actions) != self.num_envs:
            raise ValueError(f"got {len(actions)} actions for {self.num_envs} envs")
        steps = self._envs.step(actions)
        self._stack.follow(steps)
        return steps

    def reset(self, seed: int, frozen: Mapping[str, Any] | None = None) -> None:
        """Start every env over, as if newly built with this seed. `frozen` is another pool's `wrapper_states`."""
        for i, frame in enumerate(self._call_all("reset", seed, frozen)):
            self._stack.reset(i, frame)

    def restart(self, i: int) -> Episode:
        """Abandon env i's episode, and start its next."""
        episode, frame = self._envs.call("restart", {i: ()})[0]
        self._stack.reset(i, frame)
        return episode

    def wrapper_states(self) -> dict[str, Any]:
        """Those of the first env: each env's wrappers have their own."""
        if self._wrapper_states is not None:
            return self._wrapper_states
        states = self._envs.call("wrapper_states", {0: ()})[0]
        self._wrapper_states = None if states else states
        return states

    def retire(self) -> None:
        """Close the envs, but keep the wrappers' states."""
        self._wrapper_states = self.wrapper_states()
        self.close()

    def render(self, i: int = 0) -> Any:
        return self._envs.call("render", {i: ()})[0]

    def close(self) -> None:
        self._envs.close()

    def state_dict(self) -> dict[str, Any]:
        return {"envs": self._call_all("state_dict"), "obs": {name: batch.copy() for name, batch in self.obs.items()}}

    def load_state_dict(self, state: Mapping[str, Any], progress: Progress = lambda *_: None) -> list[int]:
        """Restore the envs. Returns those that did not come back to where they were, and have begun a new episode."""
        saved = {name: batch.shape for name, batch in state["obs"].items()}
        current = {name: batch.shape for name, batch in self.obs.items()}
        if saved != current:
            raise InputError(
                f"The saved envs observe {saved}, but these observe {current}. "
                "Resume with the same env, num_envs and env.frame_stack."
            )
        counts = self._envs.call("begin_replay", {i: (env,) for i, env in enumerate(state["envs"])})
        left, history = map(sum, zip(*counts, strict=True))
        total = left
        while left:
            progress(total - left, total, history)
            left = sum(self._call_all("replay", _REPLAY_SLICE))
        results = self._call_all("end_replay")
        for name, batch in self.obs.items():
            batch[...] = state["obs"][name]
        lost = []
        for i, (frame, restored) in enumerate(results):
            if not restored:
                self._stack.reset(i, frame)
                lost.append(i)
        return lost

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        return self._envs.call(method, dict.fromkeys(range(self.num_envs), arguments))
