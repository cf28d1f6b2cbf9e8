"""The replay. It reads in one order, whatever the options: sample, window, relabel, n-step returns, gather."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from dqn_runner.base.sampler import Sampler
from dqn_runner.config.schema import BufferConfig
from dqn_runner.envs.spec import Frame, Spec
from dqn_runner.envs.timesteps import BEGAN, ENDED, MOVED, TimeSteps
from dqn_runner.replay.batch import NO_BONUS, WINDOW, WINDOW_OBS, Batch, Sequences
from dqn_runner.replay.columns import Sparse
from dqn_runner.replay.extras import Extras
from dqn_runner.replay.hindsight import Hindsight
from dqn_runner.replay.own_sampler import OwnSampler
from dqn_runner.replay.samplers import Prioritized, Uniform
from dqn_runner.replay.store import Store, extend
from dqn_runner.replay.windows import DEMO, LAST, RANDOM, Windows, n_step_returns, read_steps, read_windows
from dqn_runner.system.compiling import bound, exact_kernel

_NO_STEPS = np.zeros(0, np.int64)
_MOST_WAITING = 4096  # changes that the sampler has yet to hear of


class Layout(NamedTuple):
    """The shape of a window. Without recurrence it is a sequence of one step, and one starts at every step."""

    length: int  # steps learned from
    stride: int  # steps between the starts of an episode's windows
    burn_in: int
    ahead: int  # steps read from its start on
    behind: int  # rows read before its start

    @classmethod
    def of(cls, config: BufferConfig, spec: Spec, lookahead: int = 0) -> "Layout":
        length, burn_in = (config.sequence.length, config.sequence.burn_in) if config.recurrent else (1, 0)
        stride = max(1, round(length * (1 - config.sequence.overlap)))
        stack = max(field.stack for field in spec.fields)
        return cls(length, stride, burn_in, length + max(config.n_step, lookahead) - 1, burn_in + stack - 1)

    @property
    def smallest_ring(self) -> int:
        return self.behind + self.ahead + self.stride + 1


class Keys(NamedTuple):
    """Which windows a batch came from, in a form that stays true while the rings move on."""

    rows: np.ndarray
    written: np.ndarray  # the store's write counts at the draw
    steps: np.ndarray  # each window's real steps, if it is a sequence


class Bonus(Protocol):
    """An intrinsic reward."""

    def add_bonus(self, windows: Windows, store: Store) -> None: ...

    def metrics(self) -> dict[str, float]: ...

    def saved(self) -> dict[str, Any]: ...

    def restore(self, state: Mapping[str, Any]) -> None: ...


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
        lookahead: int = 0,
        sampler: Sampler | None = None,
        bonus: Bonus | None = None,
        keeps_demos: bool = False,
    ) -> None:
        """With `keeps_demos`, there are as many rings again, which no env writes to."""
        self.config, self.rng, self._lookahead, self.bonus = config, rng, lookahead, bonus
        self.horizon = config.n_step, float(gamma)  # it may change between batches, and n may only be lower
        self.extras: Extras | None = None
        self.layout = Layout.of(config, spec, lookahead)
        self._num_envs, self.demo_rings = num_envs, num_envs * keeps_demos
        self.store = Store(spec, num_envs + self.demo_rings, config.capacity // num_envs, config.compressed)
        rows = self.store.num_envs * self.store.size
        self._sampler: Uniform | Prioritized | OwnSampler
        if sampler is None:
            self._sampler = Prioritized(rows, config.priority) if config.prioritized else Uniform(rows)
        else:
            self._sampler = OwnSampler(sampler, rows)
        self._most_waiting = _MOST_WAITING if sampler is None else 0
        self.hindsight = hindsight(self.store) if hindsight else None
        self._states = self.store.add_note("state", (state_size,), "float32") if config.recurrent else None
        self._single = not (config.recurrent or hindsight or lookahead or bonus)
        rings = self.store.reward, self.store.flags, self.store.size
        self._read_steps = bound(
            read_steps, *rings, later=(1.0, 1, _NO_STEPS, *np.zeros((2, 1), np.float32), _NO_STEPS)
        )
        self._changes, self._waiting = np.zeros(_MOST_WAITING + num_envs * (self.layout.ahead + 3), np.int64), 0

    @property
    def sampler(self) -> Uniform | Prioritized | OwnSampler:
        """It is brought up to date when it is needed: a call at each step would cost a single env too much."""
        if self._waiting:
            self._tell_sampler()
        return self._sampler

    def _tell_sampler(self) -> None:
        self._sampler.apply(self._changes[: self._waiting])
        self._waiting = 0

    def __len__(self) -> int:
        """The number of windows that can be drawn."""
        return len(self.sampler)

    def recorder(
        self, steps: TimeSteps, random: np.ndarray | None = None, states: np.ndarray | None = None, demo: bool = False
    ) -> Callable[[], None]:
        """A call that keeps one step of every env: the one that these arrays hold by then.

        `random` says whose action was, and `states` has the recurrent states from before the observations acted on.
        """
        store = self.store
        arguments, writers = store.arguments(steps, random if self.config.cut else None, demo), store.writers(steps)
        keep = bound(_extend_and_track, arguments, np.array(self.layout), self._changes, later=(0,))
        if self._states is not None and states is not None:
            writers.append(partial(self._keep_states, self._states, states.view(np.uint8)))
        if self.extras:
            writers.append(partial(self.extras.write, steps))
        if self.hindsight:
            writers.append(partial(self._end_episodes, self.hindsight, steps))

        def record() -> None:
            self._waiting = keep(self._waiting)
            for write in writers:
                write()
            if self._waiting > self._most_waiting:
                self._tell_sampler()

        return record

    def fill(
        self, frames: Frame, actions: np.ndarray, rewards: np.ndarray, flags: np.ndarray, ages: np.ndarray
    ) -> None:
        """Take whole episodes at once, into an empty replay of one ring. No action there is the policy's own."""
        store, layout, count = self.store, self.layout, len(flags)
        for name, column in store.frames.items():
            column.writer(np.arange(count)[None], frames[name].reshape(count, -1).view(np.uint8))()
        is_step, ends = flags != LAST, np.flatnonzero(flags == LAST)
        store.action[:count], store.reward[:count], store.age[:count], store.written[:] = actions, rewards, ages, count
        store.flags[:count] = flags | is_step * np.uint8(DEMO | RANDOM * self.config.cut)
        if self.extras:
            self.extras.write_own(np.flatnonzero(is_step))
        left = np.repeat(ends, ages[ends] + 1) - np.arange(count)
        repeats_only = (ages > 0) & (left <= layout.length - layout.stride)
        self._sampler.apply(np.flatnonzero(is_step & (ages % layout.stride == 0) & ~repeats_only))

    def _keep_states(self, column: Sparse, states: np.ndarray) -> None:
        age = self.store.age[self.store.left]
        burn_in_starts = (age > 0) & ((age + self.layout.burn_in) % self.layout.stride == 0)
        column.put(np.where(burn_in_starts, self.store.left, -1), states)

    def _end_episodes(self, hindsight: Hindsight, steps: TimeSteps) -> None:
        for env in (steps.events & ENDED).nonzero()[0].tolist():
            last = self.store.written.item(env) - 1 - bool(steps.events[env] & BEGAN)
            hindsight.end_episode(env, last, steps.episodes.get(env))

    def sample(self, size: int, step: int, by_row: Collection[str] = ()) -> tuple[Batch[np.ndarray], Keys]:
        """Draw `size` windows. `step` is the run's step, which sets how far priorities are corrected for.

        `by_row` is as for `Store.observations`, and must leave out the field that hindsight rewrites.
        """
        store, layout, (n, gamma) = self.store, self.layout, self.horizon
        starts, weights = self.sampler.sample(size, step, self.rng)
        if self._single:
            returns, discounts, ends = np.empty(size, np.float32), np.empty(size, np.float32), np.empty(2 * size, int)
            self._read_steps(gamma, n, starts, returns, discounts, ends)
            batch = Batch(store.observations(ends, by_row), store.action.take(starts), returns, discounts, weights)
            if self.extras is not None:
                batch = batch._replace(columns=self.extras.take(starts))
            return batch, Keys(starts, store.written.copy(), _NO_STEPS)
        windows = Windows(*read_windows(starts, store.reward, store.flags, layout.ahead, store.size))
        if self.hindsight:
            relabelled, goals = self.hindsight.relabel(windows, self.rng)
        columns = {}
        if self.bonus:
            columns[NO_BONUS] = n_step_returns(*windows, layout.length, n, gamma)[0]
            self.bonus.add_bonus(windows, store)
        returns, discounts, spans, ends = n_step_returns(*windows, layout.length, n, gamma)

        sequences, rows, owners = None, ends.ravel(), None
        if self.config.recurrent:
            sequences, rows, owners = self._line_up(windows, spans)
            weights = weights.repeat(np.minimum(windows.steps, layout.length))
        obs = store.observations(rows, by_row)
        if self.extras:
            columns |= self.extras.take(ends[0])
        if self._lookahead:
            columns |= self._steps_ahead(windows, by_row)

        if self.hindsight:
            goal_of = np.full(size, -1)
            goal_of[relabelled] = np.arange(len(relabelled))
            goal_of = np.tile(goal_of, 2) if owners is None else goal_of[owners]
            obs[self.hindsight.field][goal_of >= 0, 0] = goals[goal_of[goal_of >= 0]]
            if self._lookahead:
                columns[WINDOW_OBS + self.hindsight.field][relabelled, :, 0] = goals[:, None]
            if sequences:
                sequences.state[relabelled] = 0  # a stored state belongs to the real goal
        batch = Batch(obs, store.action.take(ends[0]), returns, discounts, weights, sequences, None, columns or None)
        return batch, Keys(starts, store.written.copy(), windows.steps)

    def _steps_ahead(self, windows: Windows, by_row: Collection[str]) -> dict[str, np.ndarray]:
        times = np.arange(self._lookahead + 1)
        rows = np.take_along_axis(windows.rows, np.minimum(times, windows.steps[:, None]), axis=1)
        valid, obs = times[:-1] < windows.steps[:, None], self.store.observations(rows.ravel(), by_row)
        return {
            **{WINDOW_OBS + name: x.reshape(*rows.shape, *x.shape[1:]) for name, x in obs.items()},
            f"{WINDOW}actions": self.store.action[rows[:, :-1]] * valid,
            f"{WINDOW}rewards": windows.rewards[:, : self._lookahead] * valid,
            f"{WINDOW}valid": valid,
        }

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
        sampler, rows = self.sampler, keys.rows
        if self.config.recurrent:
            steps = np.minimum(keys.steps, self.layout.length)
            errors, bounds, eta = np.abs(errors), np.cumsum(steps) - steps, self.config.priority.eta
            errors = eta * np.maximum.reduceat(errors, bounds) + (1 - eta) * np.add.reduceat(errors, bounds) / steps
        if keys.written.tobytes() != self.store.written.tobytes():
            envs, counts = self.store.locate(rows)
            unchanged = counts < keys.written[envs]
            rows, errors = rows[unchanged], errors[unchanged]
        sampler.update(rows, errors)

    def metrics(self) -> dict[str, float]:
        store = self.store
        fill = int(store.written[: self._num_envs].clip(max=store.size).sum()) / (store.size * self._num_envs)
        parts = (part.metrics() for part in (self.hindsight, self.bonus) if part)
        return {"replay_fill": fill} | {name: value for each in parts for name, value in each.items()}

    def state_dict(self, whole: bool = True) -> dict[str, Any]:
        """Everything but the store, which is saved in segments. Unless `whole`, nor what `fill` would bring back."""
        return {
            "rng": self.rng.bit_generator.state,
            "sampler": self.sampler.state_dict() if whole or self.config.reads_errors else None,
            "hindsight": self.hindsight.state_dict() if self.hindsight else None,
            "bonus": self.bonus.saved() if self.bonus else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Call it on a new replay, once the store is restored. An empty store leaves nothing to draw."""
        self.rng.bit_generator.state = state["rng"]
        if self.store.written.any() and state["sampler"] is not None:
            self.sampler.load_state_dict(state["sampler"])
        if self.hindsight:
            self.hindsight.load_state_dict(state["hindsight"])
        if self.bonus:
            self.bonus.restore(state["bonus"])


@exact_kernel
def _extend_and_track(arguments: tuple[np.ndarray, ...], layout: np.ndarray, changes: np.ndarray, count: int) -> int:
    """Also append to `changes` the windows that the step makes readable or unreadable. Returns their new count."""
    extend(*arguments)
    events, _, _, _, _, _, _, _, age, written, _, _ = arguments
    length, stride, _, ahead, behind = layout
    size = len(age) // len(written)
    for env, event in enumerate(events):
        ring = env * size
        newest = written[env] - (2 if event & BEGAN else 1)  # the count of the last row before a reset
        steps = age[ring + newest % size]
        if event & MOVED:
            if newest + behind >= size:
                changes[count], count = ~(ring + (newest + behind) % size), count + 1
            if steps >= ahead and (steps - ahead) % stride == 0:
                changes[count], count = ring + (newest - ahead) % size, count + 1
        if event & ENDED:
            for start in range(max(0, steps - ahead + 1), steps):
                repeats_only = start > 0 and steps - start <= length - stride
                if start % stride == 0 and not repeats_only:
                    changes[count], count = ring + (newest - steps + start) % size, count + 1
        if event & BEGAN and newest + 1 + behind >= size:
            changes[count], count = ~(ring + (newest + 1 + behind) % size), count + 1
    return count
