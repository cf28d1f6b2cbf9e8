"""Small tasks, each of which needs one method to be solved."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Outcome = tuple[Any, float, bool, bool, dict[str, Any]]

_CELL = 16
_PALETTE = np.array([(40, 44, 52), (235, 235, 235), (80, 160, 255), (255, 160, 60)], np.uint8)
_DARK, _WHITE, _BLUE, _ORANGE = range(4)


def register() -> None:
    for task in (BitFlip, Memory, Chain, Gamble, DeepSea):
        gym.register(f"dqn_runner/{task.__name__}-v0", f"{__name__}:{task.__name__}")
    gym.register("dqn_runner/Fetch-v0", "dqn_runner.envs.fetch:Fetch")


def whole_number(name: str, value: int, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more")
    return value


class Task(gym.Env):
    """An env that counts its steps, is cut off at `limit`, and is drawn as a grid of coloured cells."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 4}  # type: ignore[misc]

    def __init__(self, render_mode: str | None, limit: int | None = None) -> None:
        self.render_mode = render_mode
        self.limit = limit
        self.steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps = 0
        self._begin()
        return self._observe(), {}

    def step(self, action: Any) -> Outcome:
        self.steps += 1
        reward, terminated, info = self._act(int(action))
        return self._observe(), reward, terminated, self.steps == self.limit, info

    def render(self) -> Any:
        picture = _PALETTE[np.array(self._cells(), int)].repeat(_CELL, axis=0).repeat(_CELL, axis=1)
        picture[::_CELL] = picture[:, ::_CELL] = 0
        return picture

    def _begin(self) -> None:
        raise NotImplementedError

    def _act(self, action: int) -> tuple[float, bool, dict[str, Any]]:
        """The reward, whether the episode has ended, and the info."""
        raise NotImplementedError

    def _observe(self) -> Any:
        raise NotImplementedError

    def _cells(self) -> list[Any]:
        """Rows of palette indices."""
        raise NotImplementedError


class BitFlip(Task):
    """Flip one bit a step until all match the goal. Every step that does not get there pays -1."""

    def __init__(self, bits: int = 15, render_mode: str | None = None) -> None:
        super().__init__(render_mode, limit=whole_number("bits", bits, 1))
        self.bits = bits
        self.action_space = spaces.Discrete(bits)
        self.observation_space = spaces.Dict(
            {key: spaces.MultiBinary(bits) for key in ("observation", "achieved_goal", "desired_goal")}
        )

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return (achieved == desired).all(axis=-1)

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return self.compute_terminated(achieved, desired, info).astype(np.float32) - 1

    def _begin(self) -> None:
        while True:
            self.state, self.goal = self.np_random.integers(2, size=(2, self.bits), dtype=np.int8)
            if not self._solved():
                return

    def _act(self, action: int) -> tuple[float, bool, dict[str, Any]]:
        self.state[action] ^= 1
        solved = self._solved()
        return solved - 1.0, solved, {"is_success": solved}

    def _solved(self) -> bool:
        return self.state.tobytes() == self.goal.tobytes()

    def _observe(self) -> dict[str, np.ndarray]:
        return {"observation": self.state.copy(), "achieved_goal": self.state.copy(), "desired_goal": self.goal.copy()}

    def _cells(self) -> list[Any]:
        return [self.state * _WHITE, self.goal * _BLUE]


class Memory(Task):
    """The first observation shows one of two cues. The last of `length` actions pays 1 if it names the cue, else -1.

    An observation is (cue 0 is shown, cue 1 is shown, the answer is due).
    """

    def __init__(self, length: int = 10, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.length = whole_number("length", length, 2)
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, (3,), np.float32)

    def _begin(self) -> None:
        self.cue = int(self.np_random.integers(2))

    def _act(self, action: int) -> tuple[float, bool, dict[str, Any]]:
        if self.steps < self.length:
            return 0.0, False, {}
        right = action == self.cue
        return 1.0 if right else -1.0, True, {"is_success": right}

    def _observe(self) -> np.ndarray:
        obs = np.zeros(3, np.float32)
        if self.steps == 0:
            obs[self.cue] = 1
        elif self.steps == self.length - 1:
            obs[2] = 1
        return obs

    def _cells(self) -> list[Any]:
        row = np.full(self.length + 1, _DARK)
        row[self.steps] = _WHITE
        row[0] = (_BLUE, _ORANGE)[self.cue]
        return [row]


class Chain(Task):
    """A row of states, entered at the second. Going left in the first pays 0.001, going right in the last pays 1.

    The time limit leaves room for a return of 10. State s is observed as s + 1 ones, then zeros.
    """

    def __init__(self, states: int = 20, render_mode: str | None = None) -> None:
        super().__init__(render_mode, limit=whole_number("states", states, 3) + 8)
        self.last = states - 1
        self._codes = np.tri(states, dtype=np.float32)
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, (states,), np.float32)

    def _begin(self) -> None:
        self.state = 1
        self.found = False

    def _act(self, action: int) -> tuple[float, bool, dict[str, Any]]:
        target = self.state + (1 if action else -1)
        reward = 0.001 if target < 0 else 1.0 if target > self.last else 0.0
        self.found |= target > self.last
        self.state = min(max(target, 0), self.last)
        return reward, False, {"is_success": self.found}

    def _observe(self) -> np.ndarray:
        return self._codes[self.state].copy()

    def _cells(self) -> list[Any]:
        row = np.array([_BLUE, *[_DARK] * (self.last - 1), _ORANGE])
        row[self.state] = _WHITE
        return [row]


class Gamble(Task):
    """One choice. Action 0 pays 1; action 1 pays 4 with probability 0.8, else -6."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, (1,), np.float32)

    def _begin(self) -> None:
        self.choice: int | None = None

    def _act(self, action: int) -> tuple[float, bool, dict[str, Any]]:
        self.choice = action
        reward = 1.0 if action == 0 else 4.0 if self.np_random.random() < 0.8 else -6.0
        return reward, True, {"risky": action == 1}

    def _observe(self) -> np.ndarray:
        return np.ones(1, np.float32)

    def _cells(self) -> list[Any]:
        return [[_WHITE if self.choice == action else colour for action, colour in enumerate((_BLUE, _ORANGE))]]


class DeepSea(Task):
    """bsuite's: sink a row each step, to the left or to the right. Only going right throughout finds the treasure.

    Each move to the right costs 0.01/size. Which action means right is a fixed coin flip for each cell.
    """

    def __init__(self, size: int = 20, mapping_seed: int = 42, render_mode: str | None = None) -> None:
        super().__init__(render_mode)
        self.size = whole_number("size", size, 2)
        if size > 1000:
            raise ValueError("size must be 1,000 or less")
        self.right = np.random.RandomState(whole_number("mapping_seed", mapping_seed, 0)).binomial(1, 0.5, (size, size))
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, (size * size,), np.float32)

    def _begin(self) -> None:
        self.column = 0

    def _act(self, action: int) -> tuple[float, bool, dict[str, Any]]:
        right = bool(action == self.right[self.steps - 1, self.column])
        found = right and self.column == self.size - 1
        self.column = min(max(self.column + (1 if right else -1), 0), self.size - 1)
        return found - 0.01 / self.size * right, self.steps == self.size, {"is_success": found}

    def _observe(self) -> np.ndarray:
        grid = np.zeros((self.size, self.size), np.float32)
        grid[self.steps : self.steps + 1, self.column] = 1
        return grid.ravel()

    def _cells(self) -> list[Any]:
        cells = np.full((self.size, self.size), _BLUE)
        cells[-1, -1], cells[min(self.steps, self.size - 1), self.column] = _ORANGE, _WHITE
        return cells.tolist()
