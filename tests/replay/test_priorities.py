from unittest.mock import Mock

import numpy as np
import pytest
from replay_tools import frame, make_replay, move, play
from step_tools import Step

from dqn_runner.replay.samplers import Prioritized


def replay_with_errors(errors, **priority):
    replay = make_replay(prioritized=True, priority=priority)
    play(replay, range(len(errors) + 1), end=None)
    _, keys = replay.sample(len(errors), 0)  # equal priorities: each row once, in order
    replay.update_priorities(keys, np.array(errors, np.float32))
    return replay


def test_extreme_priorities_in_a_part_full_tree():
    rng, sampler = np.random.default_rng(0), Prioritized(1000, make_replay().config.priority)
    filled = np.arange(3, 300, 2)
    sampler.apply(filled)
    for _ in range(300):
        sampler.update(rng.choice(filled[:40], 64), (10 ** rng.uniform(-6, 6, 64)).astype(np.float32))
        for uniforms in (rng.random(32), np.zeros(32), np.full(32, np.nextafter(1, 0))):
            rows, weights = sampler.sample(len(uniforms), 0, Mock(**{"random.return_value": uniforms}))
            assert np.isin(rows, filled).all()
            assert 0 < weights.min() <= weights.max() == 1
        assert sampler.tree[1] == pytest.approx(sampler.priorities.sum(), rel=1e-14)


def test_a_new_step_takes_the_largest_priority():
    replay = replay_with_errors([-16, 1], alpha=0.5)
    move(replay, Step(frame(x=3), 0, False))
    assert replay.sampler.priorities[:4].tolist() == [4, 1, 4, 0]


def test_priorities_one_and_three():
    batch, _ = replay_with_errors([1, 3]).sample(1000, 0)
    second = batch.obs["x"][:1000].ravel() == 1
    assert second.mean() == 0.75
    assert batch.weights == pytest.approx(np.where(second, 1 / 3, 1))


@pytest.mark.parametrize(("step", "beta"), [(0, 0.4), (50, 0.7), (100, 1), (10**6, 1)])
def test_beta_anneals_to_one(step, beta):
    batch, _ = replay_with_errors([1, 3], beta=0.4, beta_steps=100).sample(8, step)
    assert batch.weights.min() == pytest.approx(3**-beta)


def test_errors_of_zero_or_nan_leave_rows_drawable():
    replay = replay_with_errors([0, np.nan, np.inf], alpha=9)
    assert (replay.sampler.priorities[:3] > 0).all()
    assert replay.sampler.tree[1] == 2


def test_a_sequences_priority_ignores_its_padding():
    replay = make_replay(
        prioritized=True, recurrent=True, state_size=1, priority={"alpha": 0.9}, sequence={"length": 8}
    )
    play(replay, range(4))
    replay.update_priorities(replay.sample(1, 0)[1], np.array([5, -7.5, 10], np.float32))
    assert replay.sampler.tree[1] == pytest.approx(7.764, abs=5e-4)
