"""Learned hindsight, on episodes of one step whose last frame shows what was picked up."""

import numpy as np
import pytest
import torch
from replay_tools import buffer_config
from step_tools import Step, arrays

from dqn_runner.envs.spec import Episode, Field, Spec
from dqn_runner.learning.describer import LearnedDescriber
from dqn_runner.replay.store import Store, extend

SPEC = Spec((Field("held", "categorical", (1,), "int64", sizes=(4,)), Field("mission", "text", (5,), "int32")), (2,))
MISSIONS = np.array([[11, 12, 21, 31, 0], [11, 12, 21, 32, 0], [11, 12, 22, 0, 0], [11, 12, 22, 32, 33]], np.int32)


class Guarded(Episode):
    @property
    def mission(self):
        raise AssertionError("the describer read the env's own answer")


@pytest.fixture
def describer(build):
    torch.manual_seed(0)
    return LearnedDescriber(SPEC, buffer_config().describer, np.random.default_rng(0))


def finish(describer, held, asked, success, truncated=False):
    store, frame = Store(SPEC, 1, 4, False), {"held": np.array([held]), "mission": MISSIONS[asked]}
    episode = Episode(0, 1, truncated, {"is_success": float(success)}, None, "the env's own answer")
    for events in ({"begins": {0: frame}}, {"moves": {0: (0, Step(frame, success, not truncated, episode))}}):
        extend(*store.arguments(steps := arrays(store, **events)))
        for write in store.writers(steps):
            write()
    return describer.describe(store, 0, 1, Guarded(*episode))


def test_it_stays_silent_until_it_is_accurate_and_then_names_what_was_done(describer):
    for success in range(50):
        assert finish(describer, 1, 0, False) is None
        assert describer.accuracy == 0
        assert finish(describer, success % 4, success % 4, True) is None
    assert describer.accuracy == 1
    for held in range(4):
        assert finish(describer, held, (held + 1) % 4, False).tolist() == MISSIONS[held].tolist()
    assert finish(describer, 1, 1, False) is None, "a failure did not fulfil its own mission"
    assert finish(describer, 1, 0, False, truncated=True) is None, "no success ever ran out of time"
    assert describer.metrics() == {"hindsight_episodes": 4, "describer_accuracy": 1}


def test_it_is_judged_on_whole_missions_that_it_did_not_train_on(describer):
    """Each fifth success, which is held out, is the only kind to have the second mission."""
    for success in range(50):
        kind = int(success % 5 == 4)
        finish(describer, kind, kind, True)
    assert describer.accuracy == 0
    assert finish(describer, 0, 2, False) is None
