"""An evaluation env that can be looked at."""

from enum import EnumMeta
from itertools import compress
from typing import Any

import gymnasium as gym
import numpy as np

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.actions import numbers_of
from dqn_runner.envs.make import Tap, is_atari, make_env
from dqn_runner.errors import InputError, RunError, missing_extra
from dqn_runner.evaluation.episodes import watched_pool
from dqn_runner.evaluation.video.window import quieten_pygame

_ATARI_FPS = 15  # 60 frames a second, 4 to a step
_DEFAULT_FPS = 15

# Gymnasium names these actions only in its documentation.
_NAMES = {
    "AcrobotEnv": ("torque -1", "no torque", "torque +1"),
    "BlackjackEnv": ("stick", "hit"),
    "CartPoleEnv": ("left", "right"),
    "CliffWalkingEnv": ("up", "right", "down", "left"),
    "FrozenLakeEnv": ("left", "down", "right", "up"),
    "LunarLander": ("nothing", "left engine", "main engine", "right engine"),
    "MountainCarEnv": ("left", "coast", "right"),
    "TaxiEnv": ("south", "north", "east", "west", "pick up", "drop off"),
}


class Camera:
    """It shows what the env renders or, failing that, its image observation."""

    def __init__(self, config: EnvConfig, purpose: str, tap: Tap | None = None) -> None:
        """`purpose` is the key or flag that asked for pictures."""
        quieten_pygame()
        with make_env(config) as env:
            self._renders = "rgb_array" in env.metadata.get("render_modes", ())
            self.fps = _ATARI_FPS if is_atari(config) else _steps_per_second(env)
            names, first = _action_names(env), getattr(env.action_space, "start", 0)
        self.is_game = config.game
        self.final: np.ndarray | None = None  # how the latest game stood at its end
        tap = self._watch_ends if config.game and self._renders else tap
        self.pool = pool = watched_pool(config, "rgb_array" if self._renders else None, tap)
        self._image = next((field for field in pool.spec.fields if field.kind == "image"), None)
        actions = [pool.codec.action(i) for i in range(pool.spec.num_actions)]
        if pool.spec.action_table:
            names = [
                names[action - first] if names else " ".join(f"{x:g}" for x in numbers_of(action)) for action in actions
            ]
        self.action_names = names or [str(np.asarray(action)) for action in actions]
        try:
            self._try_out(config.id, purpose)
            self.size = self.picture().shape[:2]
        except BaseException:
            pool.close()
            raise

    def _watch_ends(self, env: gym.Env) -> gym.Env:
        """A pool begins the next game at once."""
        step = env.step

        def watched(action: Any) -> Any:
            result = step(action)
            self.final = _rgb(np.asarray(env.render())) if any(result[2:4]) else None
            return result

        env.step = watched  # type: ignore[method-assign]
        return env

    def picture(self) -> np.ndarray:
        """RGB bytes of `(height, width, 3)`."""
        if self._renders:
            return _rgb(np.asarray(self.pool.render()))
        assert self._image is not None
        image = np.moveaxis(self.pool.frame(0)[self._image.name], 0, -1)
        if self._image.scale == 255:
            return _rgb(image.astype(np.uint8))
        return _rgb((image.astype(float) - image.min()) / (np.ptp(image.astype(float)) or 1))

    def _try_out(self, env_id: str, purpose: str) -> None:
        fault = "it has no rgb_array render mode"
        if self._renders:
            try:
                self.picture()
                return
            except (RunError, ValueError) as error:
                missing = isinstance(error.__cause__, ImportError | gym.error.DependencyNotInstalled)
                if missing and not _has_pygame():
                    raise missing_extra("video", f"{purpose} on {env_id}") from error
                fault, self._renders = str(error).rstrip("."), False
        if self._image is None:
            raise InputError(
                f"{purpose} needs pictures, but {env_id} observes no image and cannot render: {fault}. "
                f"Give the env a render() for render_mode='rgb_array', or leave {purpose} out."
            )


def _rgb(image: np.ndarray) -> np.ndarray:
    if image.ndim not in (2, 3) or image.dtype.kind not in "buif" or not image.size:
        raise ValueError("its render() returns no image")
    if image.dtype.kind in "bf" and image.max() <= 1:
        image = image * 255.0
    image = np.atleast_3d(image)
    if image.shape[2] not in (3, 4):
        image = image.max(axis=2, keepdims=True).repeat(3, axis=2)
    return image[..., :3].clip(0, 255).astype(np.uint8)


def _steps_per_second(env: gym.Env) -> float:
    base: Any = env.unwrapped
    return (env.metadata.get("render_fps") or _DEFAULT_FPS) / (base.frame_skip if _is_from(base, "vizdoom") else 1)


def _is_from(env: gym.Env, package: str) -> bool:
    return type(env).__module__.partition(".")[0] == package


def _action_names(env: gym.Env) -> list[str]:
    """Empty if the env names none, or if a wrapper has changed its actions."""
    base: Any = env.unwrapped
    if not isinstance(env.action_space, gym.spaces.Discrete):
        return []
    if env.has_wrapper_attr("get_action_meanings"):
        names = env.get_wrapper_attr("get_action_meanings")()
    elif env.action_space != base.action_space:
        return []
    elif isinstance(getattr(base, "actions", None), EnumMeta):  # MiniGrid
        names = [action.name for action in base.actions][: env.action_space.n]
    elif _is_from(base, "minatar"):
        names = [("nothing", "left", "up", "right", "down", "fire")[i] for i in base.action_set]
    elif _is_from(base, "vizdoom"):
        buttons = [button.name.lower() for button in base.game.get_available_buttons()]
        names = ["+".join(compress(buttons, held)) or "nothing" for held in getattr(base, "button_map", ())]
    else:
        names = _NAMES.get(type(base).__name__, ())
    return [str(name) for name in names] if len(names) == env.action_space.n else []


def _has_pygame() -> bool:
    try:
        import pygame  # noqa: F401
    except ImportError:
        return False
    return True
