"""The built-in configs. Hydra imports this package to read them, which registers the resolver that they use."""

from dqn_runner.config.tuning import register

register()
