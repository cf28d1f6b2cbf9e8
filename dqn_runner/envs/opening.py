"""From an env's config to the kind of pool that it needs."""

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.base import Pool
from dqn_runner.envs.make import is_vectorized
from dqn_runner.envs.pool import EnvPool
from dqn_runner.envs.vector.pool import VectorPool


def open_pool(cfg: EnvConfig, num_envs: int, seed: int, training: bool = True) -> Pool:
    return (VectorPool if is_vectorized(cfg) else EnvPool)(cfg, num_envs, seed, training=training)
