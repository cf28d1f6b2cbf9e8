"""ViZDoom scenarios: headless, with a small grey screen and a time limit that is a true truncation."""

import contextlib
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import cv2
import gymnasium as gym
import numpy as np
import psutil
import vizdoom

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.tasks import Outcome, whole_number
from dqn_runner.system.signals import STOP_SIGNALS

_PICTURES = ("screen", "depth", "labels", "automap")

# Removes the engine's folder. If its input ends early, this process has died: the engine and its shared memory go too.
_JANITOR = """
trap "" INT TERM HUP USR1
read -r engine instance
if ! read -r closed && [ -n "$instance" ]; then
    kill -9 "$engine"
    rm -f /dev/shm/ViZDoom*"$instance"
fi
rm -rf "$0"
"""


def make_doom(make: Callable[..., gym.Env], cfg: EnvConfig) -> gym.Env:
    kwargs = {
        "frame_skip": 4,
        "screen_resolution": vizdoom.ScreenResolution.RES_160X120,
        "screen_format": vizdoom.ScreenFormat.GRAY8,
        **cfg.kwargs,
    }
    height = whole_number("height", kwargs.pop("height", 48), 8)
    width = whole_number("width", kwargs.pop("width", 64), 8)
    return Doom(make(**kwargs), height, width, timed=cfg.max_episode_steps is None)


class Doom(gym.Wrapper):
    """The scenario's timeout is counted here: at its own, the engine ends the episode and shows a black screen."""

    def __init__(self, env: gym.Env, height: int, width: int, timed: bool) -> None:
        super().__init__(env)
        cv2.setNumThreads(0)
        self._base = cast(Any, env.unwrapped)
        self._game = self._base.game
        self._size = (height, width)
        self._frame_skip = self._base.frame_skip
        self._timeout = self._game.get_episode_timeout() if timed else 0
        self._game.set_episode_timeout(0)
        self._game.add_game_args("+movebob 0")  # or the sway of the weapon carries over from the episode before
        self._tics = 0
        self._stop: Callable[[], Any] = self._game.close
        parts = dict(self._base.observation_space.spaces)
        for key in _PICTURES:
            if key in parts:
                parts[key] = gym.spaces.Box(0, 255, (parts[key].shape[2], height, width), np.uint8)
        self.observation_space = gym.spaces.Dict(parts)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if not self._game.is_running():
            self._launch()
        self._tics = 0
        obs, info = self.env.reset(seed=seed, options=options)
        return self._shrunk(obs), info

    def step(self, action: Any) -> Outcome:
        if self._timeout:
            self._base.frame_skip = min(self._frame_skip, self._timeout - self._tics)
        self._tics += self._base.frame_skip
        obs, reward, terminated, _, info = self.env.step(action)
        return self._shrunk(obs), float(reward), terminated, self._tics == self._timeout, info

    def close(self) -> None:
        self._stop()
        self.env.close()

    def _shrunk(self, obs: dict[str, Any]) -> dict[str, Any]:
        for key in _PICTURES:
            if key in obs:
                method = cv2.INTER_NEAREST if key == "labels" else cv2.INTER_AREA
                small = cv2.resize(obs[key], self._size[::-1], interpolation=method)
                obs[key] = small.reshape(*self._size, -1).transpose(2, 0, 1)
        return obs

    def _launch(self) -> None:
        """Start the engine, which is a child process. Left to itself it would write into the working folder, die of
        the Ctrl-C that asks a run to save, and outlive a run that is killed."""
        folder = tempfile.mkdtemp(prefix="dqn-runner-doom-")
        janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, folder], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )
        self._stop = weakref.finalize(self, _shut_down, self._game, janitor)
        self._game.set_doom_config_path(str(Path(folder) / "vizdoom.ini"))
        if scenario := self._game.get_doom_scenario_path():
            self._game.set_doom_scenario_path(str(Path(scenario).resolve()))
        before = set(psutil.Process().children())
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # the engine inherits this
        try:
            with contextlib.chdir(folder):
                self._game.init()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        assert janitor.stdin is not None
        for child in set(psutil.Process().children()) - before:
            with contextlib.suppress(psutil.Error, ValueError):  # another thread's child
                command = child.cmdline()
                janitor.stdin.write(f"{child.pid} {command[command.index('+viz_instance_id') + 1]}\n".encode())
        janitor.stdin.flush()


def _shut_down(game: Any, janitor: "subprocess.Popen[bytes]") -> None:
    game.close()
    janitor.communicate(b"\nclosed\n")
