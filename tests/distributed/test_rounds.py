"""The server's rounds, with workers whose changes and order of arrival are scripted."""

from types import SimpleNamespace

import pytest
from torch import nn

from dqn_runner.config.library import Library
from dqn_runner.config.overrides import parse
from dqn_runner.distributed.messages import Report, Snapshot
from dqn_runner.distributed.server import Server
from dqn_runner.envs.spec import Episode
from dqn_runner.learning.loop import Finished
from dqn_runner.run.configure import configure
from dqn_runner.system.signals import Stop


class ScriptedWorkers:
    """In each round of 10 steps, worker i adds `CHANGES[i]` to the weight and ends an episode with return -i."""

    CHANGES = (2, 20, 200)

    def __init__(self, arrivals):
        self.arrivals, self.pulled = list(arrivals), {}

    def send(self, worker, snapshot, most_steps):
        assert worker not in self.pulled
        self.pulled[worker] = snapshot.flat

    def receive(self):
        arrival = self.arrivals.pop(0)
        worker = arrival if isinstance(arrival, int) else arrival.dies
        trained = Snapshot(self.pulled.pop(worker) + self.CHANGES[worker], [])
        finished = [Finished(4, Episode(-worker, 4, False, {}), worker)]
        return worker, Report(worker, trained, 10, 1, finished, []) if worker == arrival else None


def play(settings, arrivals):
    """The weight, the server's row of metrics, and the finished episodes, once all of `arrivals` are in."""
    network, workers = nn.Linear(1, 1, bias=False), ScriptedWorkers(arrivals)
    nn.init.zeros_(network.weight)
    server = Server(configure(Library(), parse(settings.split())), None, network, workers)
    steps = 10 * sum(isinstance(arrival, int) for arrival in arrivals)
    finished = server.advance(steps, Stop())
    assert (workers.arrivals, server.step, server.updates) == ([], steps, steps // 10)
    return network.weight.item(), server.metrics()[0], [(ended.step, ended.worker) for ended in finished]


def test_sync_averages_and_numbers_the_steps_whatever_the_order_of_arrival():
    weight, _, finished = play("distributed=sync", [1, 0, 0, 1])
    assert weight == 22
    assert finished == [(4, 0), (14, 1), (24, 0), (34, 1)]


def test_reward_weighting_favours_the_better_worker():
    assert play("distributed=sync distributed.weighting=reward", [0, 1])[0] == 0.75 * 2 + 0.25 * 20


def test_a_late_backup_is_dropped_and_pulls_again():
    weight, row, _ = play("distributed=sync distributed.workers=3 distributed.backup_workers=1", [0, 1, 2, 2, 0])
    assert weight == (2 + 20) / 2 + (2 + 200) / 2
    assert row["dropped_rounds"] == 1


def test_a_dead_worker_gets_its_round_again():
    assert play("distributed=sync", [0, SimpleNamespace(dies=1), 1])[0] == 11


def test_async_scales_a_change_by_its_share_of_the_steps_since_its_pull():
    weight, row, _ = play("distributed=async", [0, 0, 0, 1])
    assert weight == 3 * 2 + 20 / 4
    assert row == pytest.approx({"staleness": 3 / 4, "staleness_max": 3, "dropped_rounds": 0})


def test_async_drops_what_is_beyond_the_bound_only():
    weight, row, _ = play("distributed=async distributed.max_staleness=1", [0, 0, 1, 0, 1])
    assert weight == 3 * 2 + 20 / 2
    assert (row["staleness_max"], row["dropped_rounds"]) == (1, 1)
