"""The replay. It reads in one order, whatever the options: draw, window, relabel, fold, gather."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dqn_runner.config.schema import BufferConfig
from dqn_runner.envs.spec import Frame, Spec, Step
from dqn_runner.replay.batch import Batch, Sequences
from dqn_runner.replay.hindsight import Hindsight
from dqn_runner.replay.samplers import Prioritized, Uniform
from dqn_runner.replay.store import Store
from dqn_runner.replay.windows import Windows, fold, read_steps, read_windows

_NO_STEPS = np.zeros(0, np.int64)


class Layout(NamedTuple):
    """The shape of a window. Without recurrence it is a sequence of one step, and one starts at every step."""

    length: int  # steps learned from
    stride: int  # steps between the starts of an episode's windows
    burn_in: int
    ahead: int  # steps read from its start on
    behind: int  # rows read before its start

    @classmethod
    def of(cls, config: BufferConfig, spec: Spec) -> "Layout":
        length, burn_in = (config.sequence.length, config.sequence.burn_in) if config.recurrent else (1, 0)
        stride = max(1, round(length * (1 - config.sequence.overlap)))
        stack = max(field.stack for field in spec.fields)
        return cls(length, stride, burn_in, length + config.n_step - 1, burn_in + stack - 1)

    @property
    def smallest_ring(self) -> int:
        return self.behind + self.ahead + self.stride + 1


class Keys(NamedTuple):
    """Which windows a batch came from, in a form that stays true while the rings move on."""

    rows: np.ndarray
    written: list[int]  # the store's write counts at the draw
    steps: np.ndarray  # each window's real steps, if it is a sequence


class Replay:
    """A window becomes readable when all of it is written, and stops being so before any of it is overwritten."""

    def __init__(
        self,
        config: BufferConfig,
        spec: Spec,
        num_envs: int,
        gamma: float,
        rng: np.random.Generator,
        state_size: int = 0,
        hindsight: Callable[[Store], Hindsight] | None = None,
    ) -> None:
        self.config, self.gamma, self.rng = config, gamma, rng
        self.layout = Layout.of(config, spec)
        self.store = Store(spec, num_envs, config.capacity // num_envs, config.compressed)
        rows = num_envs * self.store.size
        self.sampler = Prioritized(rows, config.priority) if config.prioritized else Uniform(rows)
        self.hindsight = hindsight(self.store) if hindsight else None
        self._states = self.store.add_note("state", (state_size,), "float32") if config.recurrent else None
        self._single = not (config.recurrent or hindsight)

    def __len__(self) -> int:
        """The number of windows that can be drawn."""
        return len(self.sampler)

    def begin(self, env: int, frame: Frame) -> None:
        """Start an episode."""
        store = self.store
        if (expiring := store.written[env] - store.size + self.layout.behind) >= 0:
            self.sampler.remove(store.row(env, expiring))
        store.append(env, frame, 0)

    def add(self, env: int, action: int, step: Step, state: np.ndarray | None = None) -> None:
        """Record a step. `state` is the actor's recurrent state from before it saw the observation it acted on."""
        store, layout = self.store, self.layout
        _, stride, burn_in, ahead, behind = layout
        size, written = store.size, store.written[env]
        if self._states is not None and (age := store.age.item(store.newest(env))) and (age + burn_in) % stride == 0:
            self._states[store.newest(env)] = state
        if written + behind >= size:
            self.sampler.remove(env * size + (written + behind) % size)
        start = store.extend(env, action, step) - ahead
        if start >= 0 and start % stride == 0:
            self.sampler.add(env * size + (written - ahead) % size)
        if step.episode is not None:
            self.end(env, step)
            if step.first is not None:
                self.begin(env, step.first)

    def end(self, env: int, step: Step | None = None) -> None:
        """Close an episode at its newest frame. Called from outside, it cuts off one that cannot go on."""
        store, layout = self.store, self.layout
        steps = store.age.item(store.newest(env))
        store.end_episode(env)
        for start in range(max(0, steps - layout.ahead + 1), steps):
            repeats_only = start > 0 and steps - start <= layout.length - layout.stride
            if start % layout.stride == 0 and not repeats_only:
                self.sampler.add(store.row(env, store.written[env] - 1 - steps + start))
        if self.hindsight:
            self.hindsight.end_episode(env, step)

    def sample(self, size: int, step: int) -> tuple[Batch[np.ndarray], Keys]:
        """Draw `size` windows. `step` is the run's step, which sets how far priorities are corrected for."""
        store, layout = self.store, self.layout
        starts, weights = self.sampler.draw(self.rng.random(size), step)
        if self._single:
            returns, discounts, ends = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(2 * size, int)
            read_steps(
                starts, store.reward, store.flags, layout.ahead, store.size, self.gamma, returns, discounts, ends
            )
            batch = Batch(store.observations(ends), store.action.take(starts), returns, discounts, weights)
            return batch, Keys(starts, store.written.copy(), _NO_STEPS)
        windows = Windows(*read_windows(starts, store.reward, store.flags, layout.ahead, store.size))
        if self.hindsight:
            relabelled, goals = self.hindsight.relabel(windows, self.rng)
        returns, discounts, spans, ends = fold(*windows, layout.length, self.config.n_step, self.gamma)

        sequences, rows, owners = None, ends.ravel(), None
        if self.config.recurrent:
            sequences, rows, owners = self._line_up(windows, spans)
            weights = weights.repeat(np.minimum(windows.steps, layout.length))
        obs = store.observations(rows)

        if self.hindsight:
            goal_of = np.full(size, -1)
            goal_of[relabelled] = np.arange(len(relabelled))
            goal_of = np.tile(goal_of, 2) if owners is None else goal_of[owners]
            obs[self.hindsight.field][goal_of >= 0, 0] = goals[goal_of[goal_of >= 0]]
            if sequences:
                sequences.state[relabelled] = 0  # a stored state belongs to the real goal
        batch = Batch(obs, store.action.take(ends[0]), returns, discounts, weights, sequences)
        return batch, Keys(starts, store.written.copy(), windows.steps)

    def _line_up(self, windows: Windows, spans: np.ndarray) -> tuple[Sequences[np.ndarray], np.ndarray, np.ndarray]:
        """The layout of a recurrent batch, the rows of its observations, and the window that each belongs to."""
        assert self._states is not None
        store, layout = self.store, self.layout
        starts = windows.rows[:, 0]
        envs = starts // store.size
        burn_in = np.minimum(store.age[starts], layout.burn_in).astype(np.int64)
        burn_owner, burn_t = np.nonzero(np.arange(layout.burn_in) < burn_in[:, None])
        burn_rows = store.row(envs[burn_owner], (starts - burn_in)[burn_owner] + burn_t)
        owner, t = np.nonzero(np.arange(layout.ahead + 1) <= windows.steps[:, None])
        now = np.flatnonzero(t < np.minimum(windows.steps, layout.length)[owner])
        state = self._states.take(store.row(envs, starts - burn_in))
        sequences = Sequences(state, burn_in, windows.steps + 1, now, now + spans)
        return sequences, np.concatenate([burn_rows, windows.rows[owner, t]]), np.concatenate([burn_owner, owner])

    def update_priorities(self, keys: Keys, errors: np.ndarray) -> None:
        """Set the drawn windows' priorities from each step's unweighted error."""
        assert isinstance(self.sampler, Prioritized)
        rows = keys.rows
        if self.config.recurrent:
            steps = np.minimum(keys.steps, self.layout.length)
            errors, bounds, eta = np.abs(errors), np.cumsum(steps) - steps, self.config.priority.eta
            errors = eta * np.maximum.reduceat(errors, bounds) + (1 - eta) * np.add.reduceat(errors, bounds) / steps
        if keys.written != self.store.written:
            envs, counts = self.store.locate(rows)
            unchanged = counts < np.array(keys.written)[envs]
            rows, errors = rows[unchanged], errors[unchanged]
        self.sampler.update(rows, errors)

    def metrics(self) -> dict[str, float]:
        store = self.store
        fill = sum(min(written, store.size) for written in store.written) / (store.size * store.num_envs)
        return {"replay_fill": fill, **(self.hindsight.metrics() if self.hindsight else {})}

    def state_dict(self) -> dict[str, Any]:
        """Everything but the store, which is saved in segments."""
        return {
            "rng": self.rng.bit_generator.state,
            "sampler": self.sampler.state_dict(),
            "hindsight": self.hindsight.state_dict() if self.hindsight else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Call it on a new replay, once the store is restored. An empty store leaves nothing to draw."""
        self.rng.bit_generator.state = state["rng"]
        if any(self.store.written):
            self.sampler.load_state_dict(state["sampler"])
        if self.hindsight:
            self.hindsight.load_state_dict(state["hindsight"])
