"""What a researcher's own agent builds on. docs/extending.md has examples."""

from dqn_runner.agents.a2c import A2C
from dqn_runner.agents.c51 import C51
from dqn_runner.agents.cvar import CVaR
from dqn_runner.agents.dqn import DQN
from dqn_runner.agents.qr import QR
from dqn_runner.base.agent import Agent, Transitions, masked, pick

__all__ = ["A2C", "C51", "DQN", "QR", "Agent", "CVaR", "Transitions", "masked", "pick"]
