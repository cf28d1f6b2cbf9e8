"""Small tasks whose answers are known."""

import numpy as np
import pytest
from run_tools import run
from toy_envs import Corridor

from dqn_runner import load_policy

CORRIDOR = """
env.id=toy_envs:Corridor-v0 agent.gamma=0.8 total_steps=1200 buffer.capacity=2000 network.hidden=[32] log_every=0
exploration=constant exploration.start=1 agent.batch_size=32 agent.train_every=2 agent.target_every=40 eval.episodes=0
checkpoint.every=0 optimizer.lr=0.01 optimizer.schedule.name=linear optimizer.schedule.steps=1200
"""


@pytest.mark.parametrize(
    "options",
    [
        "compile=auto",
        "compile=false",
        "buffer=prioritized network.dueling=true agent.target_tau=0.2 agent.target_every=4 num_envs=3",
        "agent=c51 agent.v_min=0 agent.v_max=1 agent.atoms=11",
        "agent=qr agent.quantiles=4",
        "agent=cvar agent.quantiles=2",
        "buffer=recurrent network.core=gru network.core_size=16",
    ],
)
def test_the_true_values_are_learned_through_time_limits(tmp_path, options):
    run(tmp_path, CORRIDOR, options)
    policy, learned = load_policy(tmp_path), []
    for cell in range(4):
        policy.reset()
        learned.append(policy.q_values(cell))
    np.testing.assert_allclose(learned, Corridor.true_values(0.8), atol=0.1)


def test_a2c_learns_to_leave_the_corridor(tmp_path):
    run(tmp_path, CORRIDOR, "agent=a2c num_envs=4 buffer.n_step=3")
    policy = load_policy(tmp_path)
    assert [policy.act(cell) for cell in (2, 3)] == [1, 1]
