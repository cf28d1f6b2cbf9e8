"""What a vector env's step means for each of its envs: its events, its reward, and its episode's length and scores."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from dqn_runner.envs.timesteps import BEGAN, ENDED, MOVED, TERMINAL, TimeSteps
from dqn_runner.errors import RunError
from dqn_runner.system.compiling import bound, exact_kernel


class Books:
    def __init__(self, steps: TimeSteps, mode: AutoresetMode, clip: bool) -> None:
        count = len(steps.events)
        self.lengths, self.sums = np.zeros(count, np.int64), np.zeros((2, count))  # the task's, and the env's own
        self.resetting = np.zeros(count, bool)  # with `NextStep`: its next step is a reset, and no transition
        self.ended, self.began = np.zeros(count, bool), np.zeros(count, bool)  # at the latest step
        self.any_ended = self.any_began = False
        own = self.resetting, self.lengths, self.sums, self.ended, self.began, steps.events, steps.rewards
        given = *[steps.rewards] * 3, self.ended, self.ended
        self._enter = bound(_enter, mode is AutoresetMode.NEXT_STEP, clip, *own, later=given)

    def enter(self, rewards: tuple[np.ndarray, ...], terminal: np.ndarray, over: np.ndarray) -> None:
        """Fill in the steps' events and rewards. `rewards` are those for learning, the task's and the env's own."""
        faulty, self.any_ended, self.any_began = self._enter(*rewards, terminal, over)
        if faulty >= 0:
            raise RunError(f"In its env {faulty}: The reward is {rewards[0][faulty]}.")

    def state_dict(self) -> dict[str, np.ndarray]:
        """An episode that has ended keeps its figures until the next one's first step."""
        return {name: getattr(self, name).copy() for name in ("lengths", "sums", "resetting", "ended")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.state_dict():
            getattr(self, name)[...] = state[name]


@exact_kernel
def _enter(
    late: bool,
    clip: bool,
    resetting: np.ndarray,
    lengths: np.ndarray,
    sums: np.ndarray,
    ended: np.ndarray,
    began: np.ndarray,
    events: np.ndarray,
    rewards: np.ndarray,
    paid: np.ndarray,
    task: np.ndarray,
    own: np.ndarray,
    terminal: np.ndarray,
    over: np.ndarray,
) -> tuple[int, Any, Any]:
    """Returns an env whose reward is not finite, or -1, and whether any episode ended and any began."""
    for env in range(len(events)):
        if ended[env]:
            lengths[env], sums[0, env], sums[1, env] = 0, 0.0, 0.0
        moved = not resetting[env]
        ended[env] = moved and over[env]
        began[env], resetting[env] = (not moved, ended[env]) if late else (ended[env], False)
        events[env] = ENDED * ended[env] | BEGAN * began[env]
        rewards[env] = 0.0
        if moved:
            if not np.isfinite(paid[env]):
                return env, False, False
            events[env] |= MOVED | TERMINAL * terminal[env]
            rewards[env] = min(1.0, max(-1.0, paid[env])) if clip else paid[env]
            lengths[env] += 1
            sums[0, env] += task[env]
            sums[1, env] += own[env]
    return -1, ended.any(), began.any()
