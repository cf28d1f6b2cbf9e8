"""Single envs as a pool, in this process or in workers. Each is reset at once when its episode ends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.base import Pool, Progress
from dqn_runner.envs.group import Group
from dqn_runner.envs.make import Recipe, Tap
from dqn_runner.envs.spec import Episode
from dqn_runner.envs.timesteps import BEGAN, ENDED
from dqn_runner.envs.workers import Workers

_REPLAY_SLICE = 16


class EnvPool(Pool):
    can_rest = True

    def __init__(
        self,
        cfg: EnvConfig,
        num_envs: int,
        seed: int,
        *,
        render_mode: str | None = None,
        training: bool = True,
        tap: Tap | None = None,
    ) -> None:
        recipe = replace(Recipe.resolve(cfg, render_mode, training), num_envs=num_envs, tap=tap)
        self._envs = Workers(recipe, num_envs, seed) if cfg.parallel else Group(recipe, range(num_envs))
        try:
            spec, notes, self.episodic = self._envs.call("describe", {0: ()})[0]
            super().__init__(spec, notes, self._envs.allocate(spec))
            self.finish_step = self._envs.step  # type: ignore[method-assign]  # one call fewer, at every step
            self.reset(seed)
        except BaseException:
            self.close()
            raise

    def start_step(self) -> None:
        self._envs.start_step()

    def finish_step(self) -> None:
        self._envs.step()

    def reset(self, seed: int, learned: Mapping[str, Any] | None = None) -> None:
        self.steps.episodes = {}
        self._call_all("reset", seed, learned)

    def abandon(self, i: int) -> Episode:
        return self._envs.call("restart", {i: ()})[0]

    def render(self, i: int = 0) -> Any:
        return self._envs.call("render", {i: ()})[0]

    def close(self) -> None:
        self._envs.close()

    def _read_wrapper_states(self) -> dict[str, Any]:
        """Those of the first env: each env's wrappers have their own."""
        return self._envs.call("wrapper_states", {0: ()})[0]

    def _record(self) -> list[Any]:
        return self._call_all("state_dict")

    def _restore(self, state: Mapping[str, Any], progress: Progress) -> None:
        counts = self._envs.call("begin_replay", {i: (env,) for i, env in enumerate(state["envs"])})
        left, history = map(sum, zip(*counts, strict=True))
        total = left
        while left:
            progress(total - left, total, history)
            left = sum(self._call_all("replay", _REPLAY_SLICE))
        self.steps.events[:] = np.where(self._call_all("end_replay"), 0, ENDED | BEGAN)

    def _call_all(self, method: str, *arguments: Any) -> list[Any]:
        return self._envs.call(method, dict.fromkeys(range(self.num_envs), arguments))
