import os
from contextlib import ExitStack

import pytest
import torch

pytest.register_assert_rewrite("envs_for_tests", "run_tools")
pytest_plugins = ["loopback"]
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def build():
    """Makes a started `Loop`, with no folder, from overrides on top of `run_tools.TINY`."""
    from run_tools import compose

    from dqn_runner.build import build_loop, build_pool
    from dqn_runner.learning.device import configured, pick_device

    def make(*overrides):
        config = compose(*overrides)
        pool = build_pool(config, config.seed, cleanup)
        trainer = build_loop(config, config.seed, pool, pick_device(config.device, pool.spec), cleanup)
        trainer.start()
        return trainer

    with ExitStack() as cleanup:
        cleanup.enter_context(configured(torch.device("cpu"), 1, False))
        yield make
