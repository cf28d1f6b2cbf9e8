"""Pictures in a window, at the game's own pace."""

import os
import sys

from PIL import Image

from dqn_runner.errors import InputError, import_extra


def quieten_pygame() -> None:
    """Call it before pygame is imported, which greets and then prints errors about each device that is absent."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")


class Window:
    """Closing it, or Escape, acts as Ctrl-C does."""

    def __init__(self, title: str, fps: float) -> None:
        quieten_pygame()
        self._pygame = pygame = import_extra("pygame", "video", "--render")
        self._title, self._fps, self._clock = title, fps, pygame.time.Clock()
        if not self._has_display():
            raise InputError(
                "--render needs a display, and none was found. Use --video FILE.mp4 or FILE.gif, which needs none, "
                "or connect with ssh -X."
            )

    def _has_display(self) -> bool:
        try:
            self._pygame.display.init()
        except self._pygame.error:
            return False
        return self._pygame.display.get_driver() not in ("dummy", "offscreen")

    def show(self, picture: Image.Image) -> None:
        pygame = self._pygame
        screen = pygame.display.get_surface()
        if screen is None:  # opened this late because an env that closes shuts all of pygame down
            screen = pygame.display.set_mode(picture.size)
            pygame.display.set_caption(self._title)
        for event in pygame.event.get():
            if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
                raise KeyboardInterrupt
        screen.blit(pygame.image.frombuffer(picture.tobytes(), picture.size, "RGB"), (0, 0))
        pygame.display.flip()
        self._clock.tick(self._fps)

    def close(self) -> None:
        self._pygame.display.quit()
