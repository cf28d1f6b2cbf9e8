"""The standard Atari protocol, played straight on the emulator."""

import random
from collections.abc import Callable
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from ale_py import Action, ALEInterface, LoggerMode

from dqn_runner.config.schema import EnvConfig
from dqn_runner.errors import InputError

FRAMES_PER_STEP = 4
MAX_FRAMES = 108_000
SIZE = 84

_FIXED = {
    "repeat_action_probability": "Set env.sticky instead.",
    "max_episode_steps": "Set env.max_episode_steps instead.",
    "frameskip": f"A step is always {FRAMES_PER_STEP} frames; remove it.",
    "noop_max": "Set env.noop_max instead.",
    "reward_clipping": "Set env.clip_rewards instead.",
    **dict.fromkeys(("episodic_life", "life_loss_info"), "Set env.life_loss instead."),
}


def refuse_fixed_arguments(cfg: EnvConfig) -> None:
    for key, remedy in _FIXED.items():
        if key in cfg.kwargs:
            raise InputError(f"env.kwargs.{key} cannot be set for an Atari game. {remedy}")


def make_atari(make: Callable[..., gym.Env], cfg: EnvConfig) -> gym.Env:
    refuse_fixed_arguments(cfg)
    if cfg.kwargs.get("obs_type", "ram") != "ram":
        raise InputError(
            f"env.kwargs.obs_type can only be ram. Without it, an Atari game shows {SIZE}x{SIZE} grey screens."
        )
    ALEInterface.setLoggerMode(LoggerMode.Error)  # no banner
    cap = MAX_FRAMES if cfg.max_episode_steps is None else 0
    kwargs = {"max_num_frames_per_episode": cap, **cfg.kwargs}
    return Atari(make(frameskip=1, repeat_action_probability=0.0, **kwargs), cfg.sticky, cfg.noop_max)


class Atari(gym.Wrapper):
    """Frame skip, max-pooling, 84x84 grey screens or RAM, sticky actions and no-op starts, over a whole game.

    Stickiness is drawn here, by the emulator's own rule, because the emulator can only be reseeded by reloading its
    ROM and leaves the held action out of its saved state. This way a game depends on its seed and actions alone.
    """

    def __init__(self, env: gym.Env, sticky: float, noop_max: int) -> None:
        super().__init__(env)
        cv2.setNumThreads(0)
        self._ram = env.observation_space.shape == (128,)
        self.observation_space = gym.spaces.Box(0, 255, (128,) if self._ram else (SIZE, SIZE), np.uint8)
        game: Any = env.unwrapped
        self.ale = game.ale
        self._actions = [getattr(Action, name) for name in game.get_action_meanings()]
        self._sticky = sticky
        self._noop_max = noop_max
        self._power_on = self.ale.cloneState(include_rng=True)
        self._screen = np.zeros(self.ale.getScreenDims(), np.uint8)
        self._previous = np.zeros_like(self._screen)
        self._shrink = _Shrinker(self._screen.shape)
        self._random = random.Random()
        self._held = Action.NOOP
        self._lives = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        ale = self.ale
        if seed is not None:
            self._random.seed(seed)
            gym.Env.reset(self.unwrapped, seed=seed)  # seeds `np_random`, for wrappers
            ale.restoreState(self._power_on)
        ale.reset_game()
        for _ in range(self._random.randint(1, self._noop_max) if self._noop_max else 0):
            ale.act(Action.NOOP)
            if ale.game_over():
                ale.reset_game()
        self._held = Action.NOOP
        self._lives = ale.lives()
        ale.getScreenGrayscale(self._screen)
        return self._observed(), {"lives": self._lives, "episode_frame_number": ale.getEpisodeFrameNumber()}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        ale, chosen = self.ale, self._actions[action]
        reward = 0.0
        for frame in range(FRAMES_PER_STEP):  # once the game is over, `act` does nothing
            if frame == FRAMES_PER_STEP - 1:
                ale.getScreenGrayscale(self._previous)
            if self._random.random() >= self._sticky:
                self._held = chosen
            reward += ale.act(self._held)
        ale.getScreenGrayscale(self._screen)
        np.maximum(self._screen, self._previous, out=self._screen)
        lives = ale.lives()
        info = {"lives": lives, "life_lost": lives < self._lives, "episode_frame_number": ale.getEpisodeFrameNumber()}
        self._lives = lives
        return self._observed(), reward, ale.game_over(with_truncation=False), ale.game_truncated(), info

    def _observed(self) -> np.ndarray:
        return self.ale.getRAM() if self._ram else self._shrink(self._screen)


class _Shrinker:
    """OpenCV's resize by area, redone only where the screen has changed.

    On the usual screen of 210 rows, each band of 5 becomes 2 by itself. Any other screen is one band.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        bands, self._width = SIZE // 2 if shape[0] == 210 else 1, shape[1]
        self._large = np.zeros(shape, np.uint8).reshape(bands, -1)
        self._small = np.zeros((SIZE, SIZE), np.uint8).reshape(bands, -1)

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        bands = screen.reshape(self._large.shape)
        changed = (bands.view(np.uint64) != self._large.view(np.uint64)).any(axis=1).nonzero()[0]
        if count := len(changed):
            self._large[changed] = fresh = bands[changed]
            size = SIZE, count * SIZE // len(bands)
            small = cv2.resize(fresh.reshape(-1, self._width), size, interpolation=cv2.INTER_AREA)
            self._small[changed] = small.reshape(count, -1)
        return self._small.reshape(SIZE, SIZE).copy()
