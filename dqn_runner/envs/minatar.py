"""MinAtar games, made to follow Gymnasium's rules for seeding and rendering."""

from typing import Any

import gymnasium as gym
import numpy as np

_ZOOM = 16


class MinAtar(gym.Wrapper):
    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        base: Any = self.unwrapped
        gym.Env.reset(base, seed=seed)  # seeds `np_random`, for wrappers
        base.game.last_action = 0  # or a sticky action would reach over from the episode before
        return self.env.reset(seed=seed, options=options)

    def render(self) -> Any:
        picture = self.env.render()
        if self.render_mode != "rgb_array":
            return picture
        return (np.asarray(picture) * 255).astype(np.uint8).repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)
