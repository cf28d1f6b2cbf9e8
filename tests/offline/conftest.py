import numpy as np
import pytest

from benchmarks.logged import drawn
from dqn_runner import train

QUICK = "env=logs total_steps=60 network.hidden=[8] agent.batch_size=8 eval.every=30 log_every=20 agent.gamma=0.9"


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.csv"
    drawn(4, episodes=150).write(path, np.random.default_rng(0))
    return path


@pytest.fixture
def learn(tmp_path):
    def run(path, options="", name="run", **more):
        typed = {text.split("=")[0]: text for text in f"{QUICK} {options}".split()}
        return train([*typed.values(), f"data.path={path}", f"run_dir={tmp_path / name}"], **{"quiet": True, **more})

    return run
