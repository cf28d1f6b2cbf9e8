from pathlib import Path

import pytest

from dqn_runner.config.overrides import parse
from dqn_runner.errors import InputError
from dqn_runner.run.configure import compose, resumed_config

FIRST = ["env=pong", "buffer=[prioritized,nstep]", "agent=c51", "seed=3"]


def resumed(first, typed):
    return resumed_config(compose(first), parse(typed), first, Path("RUN"))


@pytest.mark.parametrize("typed", [[], FIRST, ["buffer=[nstep,prioritized]", "optimizer=adam", "agent.atoms=51"]])
def test_retyping_changes_nothing(typed):
    assert resumed(FIRST, typed) == compose(FIRST)


@pytest.mark.parametrize(
    ("first", "typed"),
    [
        (FIRST, ["total_steps=2e7", "optimizer.lr=0.5", "eval.every=7", "env.parallel=true", "agent.batch_size=8"]),
        (["exploration=constant"], ["exploration.start=0.3"]),
        (["exploration=piecewise"], ["exploration.steps=77"]),
    ],
)
def test_a_change_gives_the_config_that_typing_it_at_the_start_would(first, typed):
    assert resumed(first, typed) == compose(first + typed)


@pytest.mark.parametrize(
    "typed",
    [
        *("seed=4", "num_envs=2", "env=breakout", "env.id=Other-v0", "env.kwargs.mode=1", "network=mlp"),
        *("network.hidden=[8]", "buffer=uniform", "buffer.capacity=9", "buffer.n_step=9", "buffer.priority.alpha=0.1"),
        *("agent=qr", "agent.atoms=11", "optimizer=sgd", "exploration=noisy"),
    ],
)
def test_what_shapes_the_saved_state_is_refused_by_name(typed):
    with pytest.raises(InputError, match=f"^{typed.partition('=')[0]} cannot change on resume.*init_from=RUN"):
        resumed(FIRST, [typed])


@pytest.mark.parametrize(("typed", "message"), [("total_step=9", "total_steps"), ("agent.kappa=2", "agent=qr")])
def test_no_typed_key_is_dropped(typed, message):
    with pytest.raises(InputError, match=message):
        resumed(FIRST, [typed])
