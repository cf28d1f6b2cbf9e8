"""Returns and successors, with values worked by hand."""

import numpy as np
import pytest
from replay_tools import frame, make_replay, move, numbers_spec, play, rows_of, table
from run_tools import TEXTBOOK, advance
from step_tools import Step, arrays
from toy_envs import Uneven

from dqn_runner.envs.spec import Episode
from dqn_runner.replay.rollout import Rollout

COUNTER = "env.id=envs_for_tests:Counter-v0 agent.gamma=0.5 agent.learning_starts=100"


@pytest.mark.parametrize(("end", "target"), [("truncated", 5), ("terminated", 1), ("both", 1)])
def test_only_a_true_end_stops_the_bootstrap(build, end, target):
    trainer = build(COUNTER, f"env.kwargs.end={end} env.kwargs.length=1")
    advance(trainer, 3)
    batch, _ = trainer.learner.memory.sample(20, 0)
    assert set(batch.returns + 8 * batch.discounts) == {target}


def test_the_last_steps_successor_is_its_own_though_the_env_reuses_its_array(build):
    trainer = build(TEXTBOOK, COUNTER)
    advance(trainer, 5)
    steps = table(trainer.learner.memory, trainer.spec.fields[0].name)
    assert {step[:2] for step in steps} == {(0, 1), (1, 2), (2, 3), (100, 101), (101, 102)}


def test_two_envs_never_mix_their_episodes(build, monkeypatch):
    monkeypatch.setattr(Uneven, "LENGTHS", iter([3, 5]))
    trainer = build(TEXTBOOK, "env.id=toy_envs:Uneven-v0 num_envs=2")
    assert sorted(each.episode.score for each in advance(trainer, 30)) == [3] * 5 + [5] * 3
    (obs,) = trainer.learner.memory.sample(600, 0)[0].obs.values()
    now, after = np.split(obs[:, 0], 2)
    assert (after - now == [0, 1]).all()
    assert len(np.unique(now, axis=0)) == 30


@pytest.mark.parametrize(("end", "target"), [("truncated", 3.5), ("terminated", 1.5)])
def test_n_steps_stop_at_the_episodes_end(end, target):
    replay = make_replay(n_step=3)
    play(replay, [0, 1, 2], [1, 1], end)
    play(replay, [100, 101, 102, 103], [100, 100, 100])
    assert [total + 8 * discount for x, _, total, discount in table(replay) if x == 0] == [target]


@pytest.mark.parametrize(("end", "discounts"), [("terminated", (0, 0, 0)), ("truncated", (0.125, 0.25, 0.5))])
def test_the_n_step_table(end, discounts):
    replay = make_replay(n_step=3)
    play(replay, [1, 2, 3, 4, 5], [0, 0, 0, 1], end)
    a, b, c = discounts
    assert table(replay) == {(1, 4, 0, 0.125), (2, 5, 0.25, a), (3, 5, 0.5, b), (4, 5, 1, c)}


@pytest.mark.parametrize("prioritized", [False, True])
def test_no_window_crosses_the_write_position(prioritized):
    replay = make_replay(capacity=8, n_step=3, gamma=1, prioritized=prioritized)
    play(replay, [0], end=None)
    for t in range(1, 22):
        move(replay, Step(frame(x=t), t, False))
        assert (table(replay) if len(replay) else set()) == {
            (x, x + 3, 3 * x + 6, 1) for x in range(max(0, t - 7), t - 2)
        }


@pytest.mark.parametrize("buffer", ["uniform", "compressed"])
def test_each_stack_is_what_the_policy_saw(build, buffer):
    trainer = build(
        "env.id=toy_envs:Everything-v0 env.action_mask=true env.frame_stack=4 buffer.capacity=16 agent.train_every=0",
        f"buffer={buffer}",
    )
    replay, seen, lengths = trainer.learner.memory, set(), set()
    for step in range(1, 150):
        seen.add(trainer.pool.obs["screen"].tobytes())
        lengths |= {each.episode.length for each in advance(trainer, step)}
        assert {stack.tobytes() for stack in replay.sample(16, 0)[0].obs["screen"][:16]} <= seen
    assert lengths >= {1, 2, 6}


def test_a_rollout_bootstraps_at_its_own_end_and_at_time_limits():
    """Three envs: one goes on, one is truncated after its first step, and one terminates after its second."""
    rollout = Rollout(numbers_spec("x"), 3, 3, 0.5)
    rollout.recorder(arrays(rollout.store, begins={env: frame(x=100 * env) for env in range(3)}))()
    for _ in range(4):  # enough to wrap its rings
        for t in (1, 2, 3):
            assert not rollout.full
            moves = {}
            for env in range(3):
                ending = (Episode(0, t, env == 1, {}), frame(x=100 * env + 50)) if t == env else ()
                moves[env] = 0, Step(frame(x=100 * env + t % 3), 2**t, t == env == 2, *ending)
            rollout.recorder(arrays(rollout.store, moves=moves), np.zeros(3, bool))()
        assert rollout.full
        batch, continues = rollout.take()
        assert continues.T.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
        assert rows_of(batch) == {
            *[(0, 0, 6, 0.125), (1, 0, 8, 0.25), (2, 0, 8, 0.5)],
            *[(100, 101, 2, 0.5), (150, 100, 8, 0.25), (102, 100, 8, 0.5)],
            *[(200, 202, 4, 0), (201, 202, 4, 0), (250, 200, 8, 0.5)],
        }
