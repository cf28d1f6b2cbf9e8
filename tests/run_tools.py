"""Tiny runs, and what they leave behind."""

import itertools
import json
import signal
from contextlib import contextmanager
from unittest import mock

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from dqn_runner import train
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import parse
from dqn_runner.errors import Interrupted
from dqn_runner.evaluation.policy import Policy
from dqn_runner.learning.collector import Collector
from dqn_runner.run.configure import configure
from dqn_runner.storage import archive
from dqn_runner.system.signals import Stop

TINY = """
env=gym env.id=CartPole-v1 device=cpu threads=1 total_steps=120 log_every=20 network.hidden=[8] buffer.capacity=90
agent.batch_size=4 agent.learning_starts=20 agent.train_every=4 agent.target_every=25 exploration.steps=60
eval.every=50 eval.episodes=1 eval.max_steps=12 checkpoint.every=40
"""

# In place of what `env=gym` tunes, for tests that work a value out by hand.
TEXTBOOK = """
network.layer_norm=false network.dueling=false network.normalize=false network.scale_values=false buffer.n_step=1
"""


def settings(*overrides):
    """`TINY` and then `overrides`, each of which may hold several. The last value of a key stands."""
    return list({text.partition("=")[0]: text for text in " ".join([TINY, *overrides]).split()}.values())


def compose(*overrides):
    return configure(Library(), parse(settings(*overrides)))


def run(folder, *overrides, quiet=True):
    return train(settings(*overrides, f"run_dir={folder}"), quiet=quiet)


def resume(folder, *overrides):
    return train([f"resume={folder}", *overrides], quiet=True)


def advance(trainer, until):
    return trainer.advance(until, Stop())


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def rows(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def series(folder, key):
    return [(row["step"], row[key]) for row in rows(folder) if key in row]


def checkpoints(folder):
    return sorted(int(path.name.removeprefix("step_")) for path in folder.glob("checkpoints/step_*"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def tensorboard_values(folder):
    """(step, value) for all that the event files hold, read by TensorBoard's own loader with no purging."""
    events = [
        event for path in sorted(folder.glob("tensorboard/*")) for event in LegacyEventFileLoader(str(path)).Load()
    ]
    return [(event.step, value) for event in events for value in event.summary.value]


def scalars(folder):
    values = tensorboard_values(folder)
    numbers = [(step, value.tag, value.simple_value) for step, value in values if value.HasField("simple_value")]
    return [(step, tag, None if tag == "steps_per_second" else number) for step, tag, number in numbers]


def outcome(folder):
    """Everything that two runs must share to be the same run."""
    keys = ("status", "steps", "updates", "episodes", "weights_sha256", "eval_return_mean", "best_eval_return_mean")
    found = {key: summary(folder)[key] for key in (*keys, "recent_return")}
    if (path := folder / "checkpoints" / "best.npz").exists():
        best = archive.read(path)
        found["best"] = best["step"], [hash(tensor.numpy().tobytes()) for tensor in best["weights"].values()]
    return {**found, "rows": rows(folder), "scalars": scalars(folder)}


def assert_same_run(folder, reference):
    expected = outcome(reference)
    assert expected["updates"] > 0
    assert outcome(folder) == expected


def signalling(number, call, evaluating=False):
    """Raises a signal in this process at a given step of the training envs, or of the evaluation's."""
    owner, name = (Policy, "step_values") if evaluating else (Collector, "collect")
    original, calls = getattr(owner, name), itertools.count(1)

    def counted(*arguments):
        if next(calls) == call:
            signal.raise_signal(number)
        return original(*arguments)

    return mock.patch.object(owner, name, counted)


@contextmanager
def stopped(call, evaluating=False):
    with signalling(signal.SIGINT, call, evaluating), pytest.raises(Interrupted):
        yield


def assert_resumes_exactly(folder, options, stop_at):
    run(folder / "whole", options)
    with stopped(stop_at):
        run(folder / "cut", options)
    resume(folder / "cut")
    assert_same_run(folder / "cut", folder / "whole")
