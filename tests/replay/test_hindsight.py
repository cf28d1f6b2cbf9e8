from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from replay_tools import frame, make_replay, numbers_spec, play, table
from run_tools import advance

from dqn_runner.envs.spec import Field
from dqn_runner.replay.hindsight import EnvDescriber, GoalHindsight, MissionHindsight


def goal_replay(**changes):
    """Reaching the goal pays 0, and any other step -1."""

    def hindsight(store, config):
        return GoalHindsight(store, config, lambda achieved, desired: (achieved == desired)[:, 0] - 1.0, None)

    return make_replay(numbers_spec("x", "achieved_goal", "desired_goal"), relabeller=hindsight, **changes)


def walk(replay, places, goal, end="truncated"):
    frames = [frame(x=t, achieved_goal=place, desired_goal=goal) for t, place in enumerate(places)]
    play(replay, frames, [(place == goal) - 1.0 for place in places[1:]], end)


def readings(replay):
    """How often each (time, goal, return, discount) is drawn."""
    batch, _ = replay.sample(4000, 0)
    times, goals = (batch.obs[name].reshape(2, -1).tolist() for name in ("x", "desired_goal"))
    assert goals[0] == goals[1]
    return Counter(zip(times[0], goals[0], batch.returns.tolist(), batch.discounts.tolist(), strict=True))


def test_a_failure_becomes_a_success():
    replay = goal_replay()
    walk(replay, [0, 1, 2], goal=9)
    assert set(readings(replay)) == {(0, 2, -1, 0.5), (1, 2, 0, 0)}


@pytest.mark.parametrize(("n", "first"), [(1, (0, 2, -1, 0.5)), (3, (0, 2, -1, 0))])
def test_a_success_becomes_a_failure(n, first):
    replay = goal_replay(n_step=n, hindsight={"strategy": "episode"})
    walk(replay, [0, 1, 2], goal=2, end="terminated")
    assert set(readings(replay)) == {(0, 1, 0, 0), first, (1, 1, -1, 0.5), (1, 2, 0, 0)}


def test_a_window_stops_at_its_first_success():
    replay = goal_replay(n_step=3)
    walk(replay, [0, 1, 5, 2, 5], goal=9)
    assert table(replay) == {(0, 2, -1, 0), (1, 2, 0, 0), (2, 4, -1, 0), (3, 4, 0, 0)}


def test_an_end_that_the_goal_did_not_cause_stays():
    replay = goal_replay(hindsight={"strategy": "episode"})
    walk(replay, [0, 1, 2], goal=9, end="terminated")
    assert (1, 1, -1, 0) in readings(replay)


@pytest.mark.parametrize(("setting", "discount"), [("auto", 0.5), (False, 0.5), (True, 0)])
def test_an_env_that_was_seen_to_go_on_past_its_goal(setting, discount):
    replay = goal_replay(hindsight={"ends_on_success": setting})
    walk(replay, [0, 1, 2], goal=1)
    assert (1, 2, 0, discount) in readings(replay)
    restored = goal_replay(hindsight={"ends_on_success": setting})
    for segment in replay.store.segments([0]):
        restored.store.restore(segment)
    restored.load_state_dict(replay.state_dict())
    assert readings(restored) == readings(replay)


@pytest.mark.parametrize("strategy", ["final", "future", "episode"])
@pytest.mark.parametrize("end", ["truncated", None])
def test_after_one_step_the_last_state_is_the_goal(strategy, end):
    replay = goal_replay(hindsight={"strategy": strategy})
    walk(replay, [0, 1], goal=9, end=end)
    assert set(readings(replay)) == {(0, 1, 0, 0)}


@pytest.mark.parametrize(
    ("strategy", "goals"), [("final", [54]), ("future", [52, 53, 54]), ("episode", [51, 52, 53, 54])]
)
def test_four_reads_in_five_take_a_goal_evenly_from_their_own_episode_on_a_wrapped_ring(strategy, goals):
    replay = goal_replay(capacity=8, hindsight={"strategy": strategy, "k": 4})
    for episode in range(6):
        walk(replay, range(10 * episode, 10 * episode + 5), goal=-1)
    walk(replay, [60, 61], goal=-1, end=None)
    drawn = {goal: count for (t, goal, *_), count in readings(replay).items() if t == 1}
    shares = {goal: count / sum(drawn.values()) for goal, count in drawn.items()}
    assert shares == pytest.approx({-1: 0.2, **dict.fromkeys(goals, 0.8 / len(goals))}, abs=0.05)


@pytest.mark.parametrize(
    ("k", "mission", "expected"),
    [
        (1e12, 8, {(1, 4, 0, 0.125), (2, 5, 0.25, 0), (3, 5, 0.5, 0), (4, 5, 1, 0)}),
        (0, 7, {(1, 4, 0, 0.125), (2, 5, 0, 0.125), (3, 5, 0, 0.25), (4, 5, 0, 0.5)}),
    ],
)
def test_the_n_step_table_of_a_failed_mission(k, mission, expected):
    def hindsight(store, config):
        return MissionHindsight(store, config, EnvDescriber(lambda text: np.array([int(text)])))

    spec = numbers_spec("x")
    spec = replace(spec, fields=(*spec.fields, Field("mission", "text", (1,), "int32")))
    replay = make_replay(spec, relabeller=hindsight, n_step=3, hindsight={"k": k})
    play(replay, [frame(x=x, mission=7) for x in range(1, 6)], info={"hindsight_mission": "8"})
    assert table(replay) == expected
    assert (replay.sample(50, 0)[0].obs["mission"] == mission).all()


@pytest.mark.parametrize(("clip", "least"), [("true", -1), ("false", -5)])
def test_relabelled_rewards_are_clipped_as_real_ones_are(build, clip, least):
    trainer = build(
        f"env.id=dqn_runner/BitFlip-v0 env.kwargs.bits=5 buffer=her env.clip_rewards={clip}",
        "env.wrappers=[{_target_:users_envs.Fivefold}]",
    )
    advance(trainer, 20)
    assert set(trainer.learner.memory.sample(200, 0)[0].returns) == {least, 0}
