"""The Q-value view: the game beside a bar for each action."""

from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dqn_runner.envs.base import Pool
from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.envs.timesteps import TimeSteps
from dqn_runner.evaluation.video.camera import Camera

Sink = Callable[[Image.Image], None]

BACKGROUND, TEXT, BAR, CHOSEN, MASKED = (24, 26, 32), (230, 232, 236), (80, 140, 220), (255, 170, 50), (96, 98, 104)
MOST_BARS = 18  # Atari's whole action set

_PANEL, _MARGIN, _HEADER, _FOOTER, _ROW = 300, 12, 40, 28, 20
_BAR_LEFT, _BAR_RIGHT = 116, 236


class View:
    """Watches an evaluation, and hands each sink a picture of every step. All pictures have one size."""

    def __init__(self, camera: Camera, sinks: Sequence[Sink], side: int, values: bool = True) -> None:
        """The game is fitted into a square of `side` pixels."""
        self._camera, self._sinks, self._values = camera, sinks, values
        height, width = camera.size
        zoom = side // max(height, width) or side / max(height, width)  # whole zooms keep pixel art sharp
        self._size = max(1, round(width * zoom)), max(1, round(height * zoom))
        self._resample = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BOX
        self._font = ImageFont.load_default(13)
        self._episode = 0
        self._begin()

    def _begin(self) -> None:
        self._episode += 1
        self._step, self._score, self._low, self._high = 0, 0.0, np.inf, -np.inf

    def before_step(self, pool: Pool, values: np.ndarray, action: int) -> None:
        if self._values:
            mask = pool.obs.get(ACTION_MASK)
            self._shown = self._panel(values, np.ones(len(values), bool) if mask is None else mask[0, 0], action)
        self._show(self._camera.picture())

    def _show(self, pixels: np.ndarray) -> None:
        picture = Image.fromarray(pixels).resize(self._size, self._resample)
        if self._values:
            game, panel = picture, self._shown
            picture = Image.new("RGB", (game.width + panel.width, panel.height), BACKGROUND)
            picture.paste(game, (0, (panel.height - game.height) // 2))
            picture.paste(panel, (game.width, 0))
        for sink in self._sinks:
            sink(picture)

    def after_step(self, steps: TimeSteps, over: bool) -> None:
        self._step += 1
        self._score += steps.rewards.item()
        if over:
            if self._camera.final is not None:
                self._show(self._camera.final)
            self._begin()

    def _panel(self, values: np.ndarray, allowed: np.ndarray, action: int) -> Image.Image:
        """Bars span the values that the episode has seen so far: drawn from zero, they would all look alike."""
        self._low, self._high = min(self._low, values[allowed].min()), max(self._high, values[allowed].max())
        shares = np.nan_to_num((values - self._low) / (self._high - self._low or 1)).clip(0, 1)
        rank = np.where(allowed, -values, np.inf)
        rank[action] = -np.inf
        shown = np.sort(np.argsort(rank, kind="stable")[:MOST_BARS])

        height = max(self._size[1], _HEADER + _ROW * len(shown) + _FOOTER)
        pitch = min(2 * _ROW, (height - _HEADER - _FOOTER) // len(shown))
        panel = Image.new("RGB", (_PANEL, height), BACKGROUND)
        draw = ImageDraw.Draw(panel)

        def write(x: int, y: int, text: str, colour: tuple[int, int, int], anchor: str) -> None:
            draw.text((x, y), text, colour, self._font, anchor)

        title = f"episode {self._episode}    step {self._step}"
        title += "" if self._camera.is_game else f"    return {self._score:.6g}"
        write(_MARGIN, _HEADER // 2, title, TEXT, "lm")
        for row, i in enumerate(shown):
            y, half = _HEADER + row * pitch + pitch // 2, pitch * 3 // 10
            ink, fill = (CHOSEN, CHOSEN) if i == action else (TEXT, BAR) if allowed[i] else (MASKED, MASKED)
            if i == action:
                draw.polygon([(3, y - 4), (9, y), (3, y + 4)], CHOSEN)
            write(_MARGIN, y, self._camera.action_names[i][:14], ink, "lm")
            end = _BAR_LEFT + 2 + round(shares[i] * (_BAR_RIGHT - _BAR_LEFT - 2))
            draw.rectangle((_BAR_LEFT, y - half, end, y + half), fill)
            write(_PANEL - _MARGIN, y, _number(values[i]), ink, "rm")
        y = _HEADER + len(shown) * pitch + _FOOTER // 2
        write(_BAR_LEFT, y, _number(self._low), MASKED, "lm")
        write(_BAR_RIGHT, y, _number(self._high), MASKED, "rm")
        return panel


def _number(value: float) -> str:
    return f"{value:.{3 if abs(value) < 10 else 2}f}" if abs(value) < 1000 else f"{value:.4g}"
