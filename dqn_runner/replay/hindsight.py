"""Under which goal a window is read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from dqn_runner.config.schema import HindsightConfig
from dqn_runner.envs.spec import ACHIEVED_GOAL, DESIRED_GOAL, MISSION, Episode
from dqn_runner.errors import RunError
from dqn_runner.replay.store import Store
from dqn_runner.replay.windows import LAST, Windows

GoalTest = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function of a batch of achieved goals and one of desired goals."""


class Describer(Protocol):
    """A source of hindsight missions."""

    def describe(self, store: Store, env: int, last: int, episode: Episode) -> np.ndarray | None:
        """The tokens of another mission that an episode fulfilled, if there is one. `last` is its last row's count."""

    def metrics(self) -> dict[str, float]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


class Hindsight(ABC):
    """Reads k windows in every k + 1 under another goal. Nothing in the store is changed or copied."""

    ROW_BYTES = 8
    field: str  # the part of the observation that holds the goal

    def __init__(self, store: Store, config: HindsightConfig) -> None:
        self.store, self.config = store, config
        self._ends = np.zeros(store.num_envs * store.size, np.int64)  # each finished episode's last count, by row

    def end_episode(self, env: int, last: int, episode: Episode | None) -> None:
        """Called once an episode's last row, of count `last`, is written. `episode` is None if it was abandoned."""
        self._ends[self.store.row(env, np.arange(last - self._steps_held(env, last), last + 1))] = last

    def _steps_held(self, env: int, last: int) -> int:
        store = self.store
        return min(store.age.item(store.row(env, last)), last - (store.written.item(env) - store.size))

    def relabel(self, windows: Windows, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Rewrite some windows' rewards, terminal flags and lengths. Returns which windows, and their new goals."""
        chosen = np.flatnonzero(rng.random(len(windows.steps)) * (self.config.k + 1) < self.config.k)
        rows = windows.rows[chosen, 0]
        envs, counts = self.store.locate(rows)
        # An entry left by an overwritten episode is below the row's count: the row's own episode is still going.
        last = np.where(self._ends[rows] > counts, self._ends[rows], self.store.written[envs] - 1)
        return self._relabel(windows, chosen, envs, counts, last, rng)

    @abstractmethod
    def _relabel(
        self,
        windows: Windows,
        chosen: np.ndarray,
        envs: np.ndarray,
        counts: np.ndarray,
        last: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each chosen window, `counts` is where it starts and `last` where its episode ends, or has got to."""

    def metrics(self) -> dict[str, float]:
        return {}

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        store = self.store
        for env in range(store.num_envs):
            counts = store.held(env)
            rows = store.row(env, counts)
            ends = np.append(counts[store.flags[rows] == LAST], 0)
            self._ends[rows] = ends[np.searchsorted(ends[:-1], counts)]


class GoalHindsight(Hindsight):
    """The new goal is one that the episode achieved (Andrychowicz et al., 2017)."""

    field = DESIRED_GOAL
    CHECK_FIRST, CHECK_EVERY = 500, 17  # episodes

    def __init__(
        self, store: Store, config: HindsightConfig, reward: GoalTest, terminated: GoalTest | None, clip: bool = False
    ) -> None:
        """With `clip`, new rewards are clipped as the real ones were."""
        super().__init__(store, config)
        self._reward, self._terminated, self._clip = reward, terminated, clip
        self._achieved, self._desired = store.frames[ACHIEVED_GOAL], store.frames[DESIRED_GOAL]
        self._episodes = 0
        self._went_on = False  # the env was seen to carry on after reaching its goal

    def end_episode(self, env: int, last: int, episode: Episode | None) -> None:
        super().end_episode(env, last, episode)
        store = self.store
        steps = self._steps_held(env, last)
        watching = not self._went_on and self._terminated is None and self.config.ends_on_success == "auto"
        self._episodes += 1
        checking = self._episodes <= self.CHECK_FIRST or self._episodes % self.CHECK_EVERY == 0
        if not (steps and (watching or checking)):
            return
        counts = np.arange(last + 1 - steps, last + 1)
        before, after = store.row(env, counts - 1), store.row(env, counts)
        achieved, desired = self._achieved.take(after), self._desired.take(before)
        if checking:
            self._check(self._paid(achieved, desired), store.reward[before])
        if watching:
            self._went_on = bool((self._reached(achieved, desired) & (store.flags[before] == 0)).any())

    def _paid(self, achieved: np.ndarray, goals: np.ndarray) -> np.ndarray:
        rewards = self._reward(achieved, goals)
        return rewards.clip(-1, 1) if self._clip else rewards

    @staticmethod
    def _check(relabelled: np.ndarray, real: np.ndarray) -> None:
        """Relabelling with the real goal must give the real reward."""
        if (wrong := np.abs(relabelled - real) > 1e-4 + 1e-3 * np.abs(real)).any():
            at = wrong.argmax()
            raise RunError(
                f"A step paid {real[at]:g}, but compute_reward gives {relabelled[at]:g} for its own goal, so "
                "buffer=her would learn wrong rewards. It gets an empty info: make the reward depend on the goals, "
                "give a wrapper that changes rewards a compute_reward of its own, or leave her out."
            )

    def _relabel(
        self,
        windows: Windows,
        chosen: np.ndarray,
        envs: np.ndarray,
        counts: np.ndarray,
        last: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        store = self.store
        if self.config.strategy == "final":
            first = last
        elif self.config.strategy == "future":
            first = counts + 1
        else:
            oldest = store.written[envs] - store.size
            first = np.maximum(counts - store.age[windows.rows[chosen, 0]] + 1, oldest)
        source = first + (rng.random(len(chosen)) * (last - first + 1)).astype(np.int64)
        goals = self._achieved.take(store.row(envs, source))
        if not len(chosen):
            return chosen, goals

        which, t = np.nonzero(np.arange(windows.rewards.shape[1]) < windows.steps[chosen, None])
        window = chosen[which]
        achieved = self._achieved.take(windows.rows[window, t + 1])
        windows.rewards[window, t] = self._paid(achieved, goals[which])

        # An end that the real goal caused is undone, any other end stays, and the new goal brings its own.
        ended = np.flatnonzero(windows.terminal[window, t])
        if len(ended):
            real_goals = self._desired.take(windows.rows[window[ended], t[ended]])
            windows.terminal[window[ended], t[ended]] = ~self._ends_episode(achieved[ended], real_goals)
        success = self._ends_episode(achieved, goals[which])
        windows.terminal[window[success], t[success]] = True
        np.minimum.at(windows.steps, window[success], t[success] + 1)
        return chosen, goals

    def _reached(self, achieved: np.ndarray, goals: np.ndarray) -> np.ndarray:
        return self._reward(achieved, goals) >= self._reward(goals, goals)

    def _ends_episode(self, achieved: np.ndarray, goals: np.ndarray) -> np.ndarray:
        if self._terminated is not None:
            return self._terminated(achieved, goals)
        if self._went_on or self.config.ends_on_success is False:
            return np.zeros(len(goals), bool)
        return self._reached(achieved, goals)

    def state_dict(self) -> dict[str, Any]:
        return {"went_on": self._went_on}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._went_on = state["went_on"]


class MissionHindsight(Hindsight):
    """A failed episode is also read under the mission that it did fulfil: its last step pays 1 and is a true end."""

    field = MISSION

    def __init__(self, store: Store, config: HindsightConfig, describer: Describer) -> None:
        super().__init__(store, config)
        self.describer = describer
        mission = store.spec.field(MISSION)
        assert mission is not None
        self._missions = store.add_note("hindsight_mission", mission.shape, mission.dtype)

    def end_episode(self, env: int, last: int, episode: Episode | None) -> None:
        super().end_episode(env, last, episode)
        if episode is not None and (mission := self.describer.describe(self.store, env, last, episode)) is not None:
            tokens = mission.astype(self._missions.dtype)[None]
            self._missions.put(np.array([self.store.row(env, last)]), tokens.view(np.uint8))

    def _relabel(
        self,
        windows: Windows,
        chosen: np.ndarray,
        envs: np.ndarray,
        counts: np.ndarray,
        last: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        missions = self._missions.take(self.store.row(envs, last))
        described = missions.any(axis=1)
        chosen, to_end = chosen[described], (last - counts)[described]
        ending = to_end <= windows.rewards.shape[1]
        windows.rewards[chosen[ending], to_end[ending] - 1] = 1.0
        windows.terminal[chosen[ending], to_end[ending] - 1] = True
        return chosen, missions[described]

    def metrics(self) -> dict[str, float]:
        return self.describer.metrics()

    def state_dict(self) -> dict[str, Any]:
        return self.describer.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.describer.load_state_dict(state)


class EnvDescriber:
    """Asks the env, which may name the fulfilled mission in `info["hindsight_mission"]`."""

    def __init__(self, tokenize: Callable[[str], np.ndarray]) -> None:
        self._tokenize = tokenize
        self._described = 0

    def describe(self, store: Store, env: int, last: int, episode: Episode) -> np.ndarray | None:
        if not episode.mission:
            return None
        self._described += 1
        return self._tokenize(episode.mission)

    def metrics(self) -> dict[str, float]:
        return {"hindsight_episodes": self._described}

    def state_dict(self) -> dict[str, Any]:
        return {"described": self._described}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._described = state["described"]
