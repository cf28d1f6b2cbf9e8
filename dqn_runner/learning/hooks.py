"""What `Agent.after_update` is given."""

from collections.abc import Callable
from dataclasses import dataclass

from dqn_runner.networks.network import Network


@dataclass(frozen=True)
class LearnerView:
    updates: int  # gradient steps so far, this one included
    step: int  # env steps so far
    network: Network  # the live one: change its weights in place
    target_network: Network
    reset_optimizer: Callable[[], None]  # forget its moments
    fresh_network: Callable[[], Network]  # a new one on the CPU, with new random weights
