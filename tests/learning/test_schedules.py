import pytest
from run_tools import compose

from dqn_runner.learning.schedules import crossed, epsilon_schedule, learning_rate_schedule

STEPS = (0, 25, 50, 100, 10**9)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("exploration=linear exploration.end=0.2", [1, 0.8, 0.6, 0.2, 0.2]),
        ("exploration=linear exploration.end=0.2 exploration.steps=0", [0.2] * 5),
        ("exploration=exponential exploration.end=0.0625", [1, 0.5, 0.25, 0.0625, 0.0625]),
        (
            "exploration=piecewise exploration.points=[[10,1],[40,0.5],[50,0.5],[50,0.3],[150,0.1]]",
            [1, 0.75, 0.3, 0.2, 0.1],
        ),
        ("exploration=constant exploration.start=0.3", [0.3] * 5),
        ("exploration=noisy", [0] * 5),
        ("exploration=param_noise exploration.end=0.2", [1, 0.8, 0.6, 0.2, 0.2]),
    ],
)
def test_epsilon(typed, expected):
    schedule = epsilon_schedule(compose("exploration.start=1 exploration.steps=100", typed).exploration)
    assert list(map(schedule, STEPS)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("constant", [2] * 5), ("linear", [2, 1.75, 1.5, 1, 1]), ("cosine", [2, 1.5 + 2**0.5 / 4, 1.5, 1, 1])],
)
def test_the_learning_rate(name, expected):
    typed = f"optimizer.lr=2 optimizer.schedule.name={name} optimizer.schedule.steps=100 optimizer.schedule.final=0.5"
    config = compose(typed)
    assert list(map(learning_rate_schedule(config.optimizer), STEPS)) == pytest.approx(expected)
    held = learning_rate_schedule(compose(typed, "optimizer.schedule.hold=30").optimizer)
    assert [held(step) for step in (0, 29, *(30 + step for step in STEPS))] == pytest.approx([2, 2, *expected])


def test_crossed_counts_the_multiples():
    for before in range(12):
        for after in range(12):
            assert crossed(before, after, 3) == sum(step % 3 == 0 for step in range(before + 1, after + 1))
            assert crossed(before, after, 0) == 0
