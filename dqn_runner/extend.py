"""What a researcher's own agent, explorer, sampler or callback builds on. docs/extending.md has examples."""

from dqn_runner.agents.a2c import A2C
from dqn_runner.agents.bc import BC
from dqn_runner.agents.bcq import BCQ
from dqn_runner.agents.bootstrapped import Bootstrapped
from dqn_runner.agents.btr import BTR
from dqn_runner.agents.c51 import C51
from dqn_runner.agents.cql import CQL
from dqn_runner.agents.cvar import CVaR
from dqn_runner.agents.dqfd import DQfD
from dqn_runner.agents.dqn import DQN
from dqn_runner.agents.iqn import IQN
from dqn_runner.agents.munchausen import Munchausen
from dqn_runner.agents.pqn import PQN
from dqn_runner.agents.qr import QR
from dqn_runner.agents.spr import SPR
from dqn_runner.base.agent import Agent, Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.callback import Callback
from dqn_runner.base.explorer import Explorer
from dqn_runner.base.layers import Streams, renormalized
from dqn_runner.base.losses import masked, pick, quantile_huber
from dqn_runner.base.sampler import Sampler
from dqn_runner.base.stream import Stream
from dqn_runner.config.schema import (
    NonNegative,
    Positive,
    PositiveCount,
    PositiveShare,
    Quantiles,
    Real,
    Share,
    Updates,
)

__all__ = [
    "A2C",
    "BC",
    "BCQ",
    "BTR",
    "C51",
    "CQL",
    "DQN",
    "IQN",
    "PQN",
    "QR",
    "SPR",
    "Agent",
    "Bootstrapped",
    "CVaR",
    "Callback",
    "DQfD",
    "Explorer",
    "Loss",
    "Munchausen",
    "NonNegative",
    "Positive",
    "PositiveCount",
    "PositiveShare",
    "Quantiles",
    "Real",
    "Sampler",
    "Share",
    "Stream",
    "Streams",
    "Transitions",
    "Updates",
    "masked",
    "pick",
    "quantile_huber",
    "renormalized",
]
