"""Every subset of the buffer options against `replay_oracle`, on random streams of steps."""

import itertools
import zlib
from collections import Counter
from unittest.mock import Mock

import numpy as np
import pytest
from envs_for_tests import assert_same
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from replay_oracle import Oracle, Recorded, under_goal, under_mission
from replay_tools import buffer_config
from step_tools import Step, arrays

from dqn_runner.envs.spec import Episode, Field, Spec
from dqn_runner.replay.buffer import Replay
from dqn_runner.replay.hindsight import EnvDescriber, GoalHindsight, MissionHindsight
from dqn_runner.replay.segments import SegmentLog
from dqn_runner.storage import archive

SUBSETS = [
    "+".join(filter(None, options)) or "uniform"
    for options in itertools.product(
        ("", "prioritized"), ("", "nstep"), ("", "goals", "missions"), ("", "recurrent"), ("", "compressed")
    )
]
WIDTH = 32  # numbers in a field: enough for it to be compressed
GAMMA, ALPHA, BETA, EPSILON, ETA = 0.9, 0.7, 0.5, 0.01, 0.8
SCENES = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 2**32),
        "envs": st.integers(1, 3),
        "stack": st.integers(1, 4),
        "spare_rows": st.integers(0, 14),
        "longest": st.sampled_from([8, 2, 40]),
        "n": st.integers(2, 4),
        "length": st.integers(1, 5),
        "stride": st.integers(1, 5),
        "burn_in": st.integers(0, 4),
        "strategy": st.sampled_from(["future", "final", "episode"]),
        "late_resets": st.booleans(),
        "cut": st.booleans(),
        "ends": st.sampled_from(["by_reward", "by_env", "never"]),
    }
)


def wide(*numbers, dtype=np.float32):
    return np.resize(np.array(numbers, dtype), WIDTH)


def same_place(achieved, desired):
    return achieved[:, 0] == desired[:, 0]


class World:
    """Random envs that feed an oracle and two replays, one of which is saved and loaded on the way.

    Every frame has a serial number. A goal is a place, and the serial of the frame that achieved it, or -1.
    """

    def __init__(self, options, scene, folder):
        self.options, self.scene, self.folder = options, scene, folder
        self.rng, self.seen = np.random.default_rng(scene["seed"]), Counter()
        n, stack = scene["n"] if "nstep" in options else 1, scene["stack"]
        length, burn_in = (scene["length"], scene["burn_in"]) if "recurrent" in options else (1, 0)
        stride = min(scene["stride"], length)
        ring = burn_in + stack + length + n + stride - 1 + scene["spare_rows"]
        self.oracle = Oracle(ring, n, GAMMA, stack, length, stride, burn_in)
        self.config = buffer_config(
            capacity=ring * scene["envs"],
            n_step=n,
            cut=scene["cut"],
            priority={"alpha": ALPHA, "beta": BETA, "epsilon": EPSILON, "eta": ETA},
            hindsight={"strategy": scene["strategy"], "k": 2, "ends_on_success": scene["ends"] != "never"},
            sequence={"length": length, "burn_in": burn_in, "overlap": 1 - stride / length},
            **{option: option in options for option in ("prioritized", "recurrent", "compressed")},
        )
        fields = [Field("x", "vector", (WIDTH,), "float32", stack), Field("action_mask", "mask", (3,), "bool")]
        if "goals" in options:
            fields.append(Field("achieved_goal", "vector", (WIDTH,), "float32", stack))
            fields.append(Field("desired_goal", "vector", (WIDTH,), "float32"))
        if "missions" in options:
            fields.append(Field("mission", "text", (WIDTH,), "int32"))
        self.spec = Spec(tuple(fields), (3,))
        self.replay, self.twin = self.build(), self.build()
        self.log = SegmentLog(self.replay.store)
        self.where, self.current, self.priorities, self.largest = [], {}, {}, 1.0
        self.add(begins={env: self.open_episode(env) for env in range(scene["envs"])})

    def build(self):
        def hindsight(store):
            if "missions" in self.options:
                return MissionHindsight(store, config.hindsight, EnvDescriber(lambda text: wide(int(text), dtype="i4")))
            ends = same_place if self.scene["ends"] == "by_env" else None
            return GoalHindsight(store, config.hindsight, lambda a, d: same_place(a, d) - 1.0, ends)

        config, relabels = self.config, {"goals", "missions"} & self.options
        rng = np.random.default_rng(1)
        return Replay(config, self.spec, self.scene["envs"], GAMMA, rng, 2, hindsight if relabels else None)

    def open_episode(self, env):
        self.current[env] = Recorded(env, self.oracle.made(env))
        self.oracle.episodes.append(self.current[env])
        return self.show(self.current[env])

    def show(self, episode):
        serial, rng = len(self.where), self.rng
        self.where.append((episode, len(episode.frames)))
        parts = {
            "x": wide(serial, rng.random()),
            "action_mask": rng.random(3) < 0.5,
            "achieved_goal": wide(rng.integers(5), serial),
            "desired_goal": wide(episode.offset % 7, -1),
            "mission": wide(1 + episode.offset, dtype="i4"),
        }
        episode.frames.append(parts)
        padded = [episode.frames[0]] * self.oracle.stack + episode.frames
        episode.views.append(
            {f.name: np.stack([each[f.name] for each in padded[-f.stack :]]) for f in self.spec.fields}
        )
        return parts

    def step(self, env):
        """Returns its action and its `Step`."""
        rng, episode = self.rng, self.current[env]
        after = self.show(episode)
        action, reward = int(rng.integers(3)), float(rng.integers(-3, 4))
        over = rng.random() < 1 / self.scene["longest"]
        terminal = bool(rng.random() < (0.5 if over else 0.1))  # in the middle of an episode, it is a lost life
        if "goals" in self.options:
            reached = after["achieved_goal"][0] == after["desired_goal"][0]
            reward = reached - 1.0
            if reached and self.scene["ends"] != "never":
                over = terminal = True
        state = rng.random(2, np.float32) if len(episode) else np.zeros(2, np.float32)
        episode.actions.append(action)
        episode.rewards.append(reward)
        episode.terminals.append(terminal)
        episode.states.append(state)
        episode.cuts.append(rng.random() < 0.3)
        if not over:
            return action, Step(after, reward, terminal)
        episode.over, mission = True, None
        if rng.random() < 0.7:
            episode.fulfilled = wide(10**6 + len(self.where), dtype="i4")
            mission = str(episode.fulfilled[0])
        first = None if self.scene["late_resets"] else self.open_episode(env)
        return action, Step(after, reward, terminal, Episode(0, len(episode), not terminal, {}, None, mission), first)

    def turn(self):
        """Each env steps, is abandoned, or makes the reset that it has put off."""
        count = self.scene["envs"]
        begins, moves, cut_off = {}, {}, []
        random, states = np.zeros(count, bool), np.zeros((count, 2), np.float32)
        for env, episode in list(self.current.items()):
            if episode.over or self.rng.random() < 0.02:
                cut_off += [env] * (not episode.over)
                episode.over, begins[env] = True, self.open_episode(env)
            else:
                moves[env] = self.step(env)
                random[env], states[env] = episode.cuts[-1], episode.states[-1]
        self.add(random, states, begins=begins, moves=moves, cut_off=cut_off)
        self.track()

    def add(self, *choices, **events):
        for replay in (self.replay, self.twin):
            replay.recorder(arrays(replay.store, **events), *choices)()

    def track(self):
        self.priorities = {window: self.priorities.get(window, self.largest) for window in self.oracle.drawable()}

    def save(self, reload):
        state = {"segments": self.log.save(self.folder), "replay": self.replay.state_dict()}
        for path in self.folder.iterdir():
            if path.name not in self.log.files:
                path.unlink()
        if reload:
            archive.write(self.folder / "state.npz", state)
            state, self.replay = archive.read(self.folder / "state.npz"), self.build()
            self.log = SegmentLog(self.replay.store)
            assert self.log.load(state["segments"], self.folder)
            self.replay.load_state_dict(state["replay"])

    def check_drawable(self):
        ring, sampler, count = self.oracle.ring, self.replay.sampler, len(self.priorities)
        expected = {e.env * ring + (e.offset + t) % ring: p for (e, t), p in self.priorities.items()}
        assert len(self.replay) == count
        if "prioritized" in self.options:
            held = {row: p for row, p in enumerate(sampler.priorities.tolist()) if p}
            assert held == pytest.approx(expected, rel=1e-5)
            assert sampler.tree[1] == pytest.approx(sum(expected.values()), rel=1e-5)
        elif count:
            assert sorted(
                sampler.sample(count, 0, Mock(random=lambda size: (np.arange(size) + 0.5) / size))[0]
            ) == sorted(expected)

    def reading(self, episode, start, seen):
        """The rewards, the ends and the changed fields under the goal that the replay chose, which must be fair."""
        if "goals" in self.options and (serial := int(seen["desired_goal"][0, 1])) >= 0:
            source, time = self.where[serial]
            assert source is episode
            assert time in self.oracle.goal_sources(episode, start, self.scene["strategy"])
            goal = episode.frames[time]["achieved_goal"]
            return *under_goal(episode, start, goal, self.scene["ends"] != "never"), {"desired_goal": goal[None]}
        if "missions" in self.options and seen["mission"][0, 0] >= 10**6:
            return *under_mission(episode), {"mission": episode.fulfilled[None]}
        return episode.rewards, episode.terminals, {}

    def check_batch(self, size=6):
        """Returns each drawn window with its number of steps, and the batch's keys."""
        (batch, keys), (twin, _) = self.replay.sample(size, 0), self.twin.sample(size, 0)
        assert_same(batch, twin)
        sequences, drawn, weights, i, burnt = batch.sequences, [], [], 0, 0
        assert (sequences is not None) == ("recurrent" in self.options)
        base = int(sequences.burn_in.sum()) if sequences else 0
        now, after = (base + sequences.now, base + sequences.next) if sequences else np.arange(2 * size).reshape(2, -1)
        for b in range(size):
            first = {name: array[now[i]] for name, array in batch.obs.items()}
            episode, start = window = self.where[int(first["x"][-1, 0])]
            assert window in self.priorities
            rewards, terminals, changed = self.reading(episode, start, first)
            steps = self.oracle.steps(start, rewards, terminals, episode.cuts if self.scene["cut"] else None)
            shown = []  # places in the batch's observations, with the times that they must show
            if sequences:
                history = range(max(0, start - self.oracle.burn_in), start)
                main = range(start, min(start + self.oracle.length - 1 + self.oracle.n, len(rewards)) + 1)
                assert (sequences.burn_in[b], sequences.lengths[b]) == (len(history), len(main))
                assert now[i] == base + sequences.lengths[:b].sum()
                shown += [*enumerate(history, burnt), *enumerate(main, now[i])]
                burnt += len(history)
                assert sequences.state[b].tolist() == ([0, 0] if changed else episode.states[history.start].tolist())
            for t, total, discount, until in steps:
                assert batch.actions[i] == episode.actions[t]
                assert abs(batch.returns[i] - total) < 1e-5
                assert abs(batch.discounts[i] - discount) < 1e-6
                shown += [(now[i], t), (after[i], until)]
                weights.append(self.priorities[window] ** -BETA)
                i += 1
            for place, time in set(shown):
                for name, expected in (episode.views[time] | changed).items():
                    assert batch.obs[name][place].tobytes() == expected.tobytes(), name
            drawn.append((window, len(steps)))
            self.seen["relabelled" if changed else "real"] += 1
        assert i == len(batch.actions)
        assert np.allclose(batch.weights, np.array(weights) / max(weights), rtol=1e-4)
        return drawn, keys

    def reprioritize(self, drawn, keys):
        errors = [self.rng.normal(0, 3, steps).astype(np.float32) for _, steps in drawn]
        for replay in (self.replay, self.twin):
            replay.update_priorities(keys, np.concatenate(errors))
        for (window, _), error in zip(drawn, map(np.abs, errors), strict=True):
            if window in self.priorities:
                self.priorities[window] = float(ETA * error.max() + (1 - ETA) * error.mean() + EPSILON) ** ALPHA
                self.largest = max(self.largest, self.priorities[window])

    def run(self):
        rng, rounds, pending = self.rng, 2 * self.oracle.ring + 5, None
        saves = rng.integers(rounds, size=3).tolist()
        for turn in range(rounds):
            self.turn()
            if turn in saves:
                self.save(reload=turn in saves[:2])
            self.check_drawable()
            if self.priorities and rng.random() < 0.35:
                result = self.check_batch()
                if "prioritized" in self.options:  # some errors come back after the rings have moved on
                    self.reprioritize(*(pending or result))
                    pending = result if rng.random() < 0.3 else None


@pytest.mark.parametrize("subset", SUBSETS)
def test_the_replay_agrees_with_the_oracle(subset, tmp_path):
    options, seen = set(subset.split("+")), Counter()

    @seed(zlib.crc32(subset.encode()))
    @settings(max_examples=8, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(SCENES)
    def compare(scene):
        world = World(options, scene, tmp_path)
        world.run()
        seen.update(world.seen)

    compare()
    assert seen["real"]
    assert bool(seen["relabelled"]) == bool(options & {"goals", "missions"})
