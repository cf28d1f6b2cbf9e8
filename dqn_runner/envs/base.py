"""The envs of a run, whether they are single ones of ours or a user's vector env."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from dqn_runner.envs.codec import Codec
from dqn_runner.envs.spec import Episode, Frame, Spec
from dqn_runner.envs.timesteps import TimeSteps
from dqn_runner.errors import InputError

Progress = Callable[[int, int, int], None]
"""Told the steps replayed, all that there are to replay, and how many of those `env.episodic=true` would spare."""


class Pool(ABC):
    """They are stepped together, and saved and restored without pickling. `steps` and `obs` are updated in place."""

    can_rest: bool  # whether an env takes `REST` for an action
    episodic: bool  # nothing is carried from one episode to the next

    def __init__(self, spec: Spec, notes: list[str], steps: TimeSteps) -> None:
        """`notes` has a sentence for each choice that the spaces left open."""
        self.spec, self.notes, self.codec = spec, notes, Codec(spec)
        self.steps, self.obs, self.num_envs = steps, steps.obs, len(steps.actions)
        self._wrapper_states: dict[str, Any] | None = None  # once they can no longer change

    def frame(self, i: int) -> Frame:
        """Env i's newest."""
        return {name: batch[i, -1].copy() for name, batch in self.obs.items()}

    def step(self, actions: ArrayLike) -> TimeSteps:
        self.steps.actions[:] = actions
        self.finish_step()
        return self.steps

    def start_step(self) -> None:  # noqa: B027
        """Optional: let envs in other processes begin on `steps.actions`. Leave `steps` alone until they finish."""

    @abstractmethod
    def finish_step(self) -> None:
        """Take `steps.actions`, and fill in the rest of `steps`."""

    @abstractmethod
    def reset(self, seed: int, learned: Mapping[str, Any] | None = None) -> None:
        """Start every env over, as if newly built with this seed.

        `learned` is another pool's `wrapper_states`. Training goes on from them, and an evaluation is held at them.
        """

    @abstractmethod
    def abandon(self, i: int) -> Episode:
        """For evaluation: give up env i's episode, and return it as far as it got."""

    def next_episodes(self) -> None:  # noqa: B027
        """For evaluation, once each env's episode has ended or been abandoned: put each at the start of its next."""

    def wrapper_states(self) -> dict[str, Any]:
        if self._wrapper_states is not None:
            return self._wrapper_states
        states = self._read_wrapper_states()
        self._wrapper_states = None if states else states
        return states

    @abstractmethod
    def _read_wrapper_states(self) -> dict[str, Any]: ...

    def retire(self) -> None:
        """Close the envs, but keep the wrappers' states."""
        self._wrapper_states = self.wrapper_states()
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return {"envs": self._record(), "obs": {name: batch.copy() for name, batch in self.obs.items()}}

    def load_state_dict(self, state: Mapping[str, Any], progress: Progress = lambda *_: None) -> list[int]:
        """Returns the envs that did not come back to where they were. `steps` shows them beginning a new episode."""
        saved = {name: batch.shape for name, batch in state["obs"].items()}
        current = {name: batch.shape for name, batch in self.obs.items()}
        if saved != current:
            raise InputError(
                f"The saved envs observe {saved}, but these observe {current}. "
                "Resume with the same env, num_envs and env.frame_stack."
            )
        self._restore(state, progress)
        self.steps.episodes = {}
        restored = self.steps.events == 0
        for name, batch in self.obs.items():
            batch[restored] = state["obs"][name][restored]
        return (~restored).nonzero()[0].tolist()

    @abstractmethod
    def _record(self) -> Any: ...

    @abstractmethod
    def _restore(self, state: Mapping[str, Any], progress: Progress) -> None:
        """It leaves events only for the envs that had to begin anew."""
