"""Which family an env belongs to, for code that must start quickly."""

from dqn_runner.config.schema import EnvConfig


def is_atari(cfg: EnvConfig) -> bool:
    from dqn_runner.envs import make  # Gymnasium is slow to import

    return make.is_atari(cfg)
