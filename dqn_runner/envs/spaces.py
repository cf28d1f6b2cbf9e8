"""What turns an env's spaces, observations and actions into the runner's own."""

from dqn_runner.envs.codec import Codec, decode, tokenize
from dqn_runner.envs.describe import describe
from dqn_runner.envs.stack import FrameStack

__all__ = ["Codec", "FrameStack", "decode", "describe", "tokenize"]
