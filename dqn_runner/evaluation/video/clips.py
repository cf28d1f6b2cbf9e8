"""`eval.video`: a short GIF at each of a run's evaluations."""

import io

from dqn_runner.config.schema import Config
from dqn_runner.evaluation.episodes import evaluate
from dqn_runner.evaluation.matches import Match
from dqn_runner.evaluation.policy import Policy
from dqn_runner.evaluation.video.camera import Camera
from dqn_runner.evaluation.video.view import View
from dqn_runner.evaluation.video.writers import Gif
from dqn_runner.system.signals import Stop

MOST_STEPS, MOST_BYTES, SIDE = 500, 4 << 20, 420


class Clips:
    """It plays an evaluation's first episode again in an env of its own, so rendering cannot change any number."""

    def __init__(self, config: Config) -> None:
        self._camera = Camera(config.eval_env, "eval.video")
        steps = min(config.eval.max_steps, MOST_STEPS)
        self._settings = config.eval.model_copy(update={"episodes": 1, "max_steps": steps})

    def film(self, policy: Policy, seed: int, stop: Stop, match: Match | None) -> tuple[bytes, int, int]:
        """The GIF, its height and its width."""
        content = io.BytesIO()
        gif = Gif(content, self._camera.fps)
        view = View(self._camera, [lambda picture: gif.add(picture) if content.tell() < MOST_BYTES else None], SIDE)
        evaluate(policy, self._camera.pool, self._settings, seed, [view], stop, match)
        gif.close()
        width, height = gif.size
        return content.getvalue(), height, width

    def close(self) -> None:
        self._camera.pool.close()
