import functools
import json
import os

import pytest

from dqn_runner import train
from dqn_runner.cli.evaluate import main

TINY = ("total_steps=8", "buffer.capacity=400", "network.hidden=[16]", "compile=false", "eval.episodes=0", "threads=1")


@pytest.fixture(scope="session")
def saved_run(tmp_path_factory):
    """A run of a few steps, whose network is as it was initialised. Tests share it, and must leave it as it is."""

    @functools.cache
    def make(*overrides):
        folder = tmp_path_factory.mktemp("run") / "run"
        typed = {text.partition("=")[0]: text for text in (*TINY, *overrides, f"run_dir={folder}")}
        train(list(typed.values()), quiet=True)
        return folder

    return make


@pytest.fixture
def dqn_eval(capfd):
    """The object that `dqn-eval --json` prints."""

    def run(*arguments):
        capfd.readouterr()
        status = main([*map(str, arguments), "--json"])
        out, err = capfd.readouterr()
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def refusal(capfd):
    """The message with which `dqn-eval` refuses its arguments."""

    def run(*arguments):
        capfd.readouterr()
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        out, err = capfd.readouterr()
        assert (status, out) == (2, "")
        return err

    return run


@pytest.fixture
def bomb(tmp_path):
    """An object whose unpickling makes a folder. The test fails if that happens."""

    class Bomb:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "exploded"),)

    yield Bomb()
    assert not (tmp_path / "exploded").exists()
