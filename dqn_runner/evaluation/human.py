"""`--opponent human`: a game in the terminal."""

import signal
import sys

import numpy as np

from dqn_runner.envs.base import Pool
from dqn_runner.envs.codec import decode
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.spec import Frame
from dqn_runner.envs.timesteps import PASSED, TimeSteps
from dqn_runner.errors import InputError, Interrupted, printable
from dqn_runner.learning.values import mask_of


class Human:
    """A `Player` that asks, and a `Watcher` that tells. Both write to stderr, as stdout is the result's."""

    def __init__(self, pool: EnvPool, renders: bool) -> None:
        """With `renders`, the game draws itself as text."""
        self._pool, self._renders, self._asked, self._score = pool, renders, False, 0.0

    def __call__(self, pool: Pool, rng: np.random.Generator) -> int:
        mask, self._asked = mask_of(pool.obs), True
        allowed = range(pool.spec.num_actions) if mask is None else np.flatnonzero(mask[0]).tolist()
        moves = {str(pool.codec.action(index)): index for index in allowed}
        _say(self._pool.render() if self._renders else self._board(pool.frame(0), mine=True))
        while (typed := _ask(f"Your move ({' '.join(moves)}): ")) not in moves:
            _say(f"'{printable(typed[:40])}' is not one of those.")
        return moves[typed]

    def before_step(self, pool: Pool, values: np.ndarray, action: int) -> None:
        if not self._asked:
            _say(f"The policy plays {pool.codec.action(action)}.")

    def after_step(self, steps: TimeSteps, over: bool) -> None:
        self._score += steps.rewards.item() * (1 if self._asked else -1)
        if over:
            if steps.episodes and not self._renders:
                last = {name: frames[0] for name, frames in steps.final.items()}
                _say(self._board(last, mine=self._asked != bool(steps.events[0] & PASSED)))
            _say(("A draw.", "You win.", "You lose.")[int(np.sign(self._score))] + "\n")
            self._score = 0.0
        self._asked = False

    def _board(self, frame: Frame, mine: bool) -> str:
        """Two planes of flags are a board, with the mover's pieces first. Anything else is shown as numbers."""
        spec = self._pool.spec
        seen = {field.name: decode(field, frame[field.name][None])[0] for field in spec.inputs}
        planes = next(iter(seen.values()))
        if len(seen) > 1 or planes.shape[2:] != (2,) or not np.isin(planes, (0, 1)).all():
            return "\n".join(f"{name}: {values}" for name, values in seen.items()) if mine else ""
        height, width = planes.shape[:2]
        empty = np.arange(height * width).reshape(height, width) if spec.num_actions == height * width else "."
        cells = np.where(planes[..., int(not mine)], "X", np.where(planes[..., int(mine)], "O", np.array(empty, str)))
        rows = [*cells, *[range(width)] * (spec.num_actions == width)]
        return "\n".join(["", *("".join(f"{cell:>3}" for cell in row) for row in rows), "You are X."])


def _say(text: object) -> None:
    print(text, file=sys.stderr)


def _ask(prompt: str) -> str:
    """An evaluation only notes Ctrl-C between steps, which would leave the prompt waiting."""
    print(prompt, end="", file=sys.stderr, flush=True)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return input().strip()
    except KeyboardInterrupt:
        raise Interrupted(signal.SIGINT) from None
    except EOFError:
        raise InputError("The input ended in the middle of a game. Give a move on each line.") from None
    finally:
        signal.signal(signal.SIGINT, handler)
