"""The parameter server. It owns the weights and the run's step, and is supervised as a plain trainer is."""

from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Protocol

from dqn_runner.config.schema import Config
from dqn_runner.distributed import plan
from dqn_runner.distributed.merge import equal_shares, merge, reward_shares
from dqn_runner.distributed.messages import Report, Snapshot, saved_buffers
from dqn_runner.envs.spec import Spec
from dqn_runner.errors import caution
from dqn_runner.learning.loop import Finished
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.system.signals import Stop

RECENT = 10  # episodes in a worker's return, for weighting=reward


class Workers(Protocol):
    """The workers, wherever they run."""

    def start(self, saved: Sequence[Any] | None, replay_folder: Path | None) -> list[str]:
        """Bring up every worker, from what `save` returned if given. Returns what there is to tell."""

    def send(self, worker: int, snapshot: Snapshot, most_steps: int | None) -> None:
        """Begin a round on an idle worker."""

    def receive(self) -> tuple[int, Report | None]:
        """The next worker to end its round. One that died has no report, and `send` replaces it."""

    def save(self, replay_folder: Path | None) -> tuple[list[Any], dict[str, str]]:
        """Each worker's state, and the checksum of each replay segment that they need."""


class Pull(NamedTuple):
    """The server as a worker last saw it."""

    snapshot: Snapshot
    merges: int
    merged_steps: int


class Server:
    def __init__(self, config: Config, spec: Spec, network: Network, workers: Workers) -> None:
        self.spec, self.network, self._workers = spec, network, workers
        self._settings, self._max_staleness = config.distributed, plan.max_staleness(config)
        self._network = Weights(network), saved_buffers(network)
        self._now = Pull(Snapshot.of(*self._network), 0, 0)
        self._busy: dict[int, Pull] = {}
        self.step = self.updates = self._dropped = 0
        self._returns = [deque[float](maxlen=RECENT) for _ in range(self._settings.workers)]
        self.backend: str | None = None
        self._finished: list[Finished] = []
        self._wrapper_states: dict[str, Any] = {}
        # Since the last log:
        self._rows: list[dict[str, float]] = []
        self._staleness: list[int] = []

    def start(self) -> list[str]:
        return self._workers.start(None, None)

    def advance(self, until: int, stop: Stop, each_episode: bool = False) -> list[Finished]:
        proceed = self._sync_round if self._settings.name == "sync" else self._async_arrival
        while self.step < until and not stop.signal and not (each_episode and self._finished):
            # Merging one worker changes nothing, so its round may end wherever a plain run would pause.
            proceed(until - self.step if self._settings.workers == 1 else None)
        self._now.snapshot.write_to(*self._network)
        finished, self._finished = self._finished, []
        return finished

    def _sync_round(self, most_steps: int | None) -> None:
        """Merge the first arrivals that began from the current weights."""
        reports: dict[int, Report] = {}
        while len(reports) < self._settings.workers - self._settings.backup_workers:
            self._employ(most_steps, resting=reports)
            pull, report = self._receive()
            if report is not None and pull is self._now:
                reports[report.worker] = report
            elif report is not None:
                self._drop(report)
        arrived = [reports[worker] for worker in sorted(reports)]  # the order of arrival must not matter
        for report in arrived:
            self._count(report)
        if self._settings.weighting == "reward":
            shares = reward_shares([self._returns[report.worker] for report in arrived])
        else:
            shares = equal_shares(len(arrived))
        self._merge(self._now, arrived, shares)

    def _async_arrival(self, most_steps: int | None) -> None:
        """Apply one change, scaled by its share of all the steps merged since its worker pulled."""
        self._employ(most_steps, resting={})
        pull, report = self._receive()
        if report is None:
            return
        staleness = self._now.merges - pull.merges
        if staleness > self._max_staleness:
            self._drop(report)
            return
        self._count(report)
        self._staleness.append(staleness)
        self._merge(pull, [report], [report.steps / (self._now.merged_steps - pull.merged_steps + report.steps)])

    def _employ(self, most_steps: int | None, resting: Mapping[int, Report]) -> None:
        for worker in range(self._settings.workers):
            if worker not in self._busy and worker not in resting:
                self._workers.send(worker, self._now.snapshot, most_steps)
                self._busy[worker] = self._now

    def _receive(self) -> tuple[Pull, Report | None]:
        worker, report = self._workers.receive()
        return self._busy.pop(worker), report

    def _merge(self, pull: Pull, reports: Sequence[Report], shares: Sequence[float]) -> None:
        now = self._now
        flat = merge(now.snapshot.flat, pull.snapshot.flat, [report.trained.flat for report in reports], shares)
        steps = sum(report.steps for report in reports)
        self._now = Pull(Snapshot(flat, reports[0].trained.statistics), now.merges + 1, now.merged_steps + steps)

    def _drop(self, report: Report) -> None:
        """The change is discarded, but its steps were taken and stay in the worker's replay."""
        self._dropped += 1
        self._count(report)

    def _count(self, report: Report) -> None:
        self._finished += [ended._replace(step=self.step + ended.step) for ended in report.finished]
        self._returns[report.worker].extend(ended.episode.score for ended in report.finished)
        self._rows += report.metrics
        self.backend = report.backend
        if report.wrapper_states is not None:
            self._wrapper_states = report.wrapper_states
        for warning in report.warnings:
            caution(warning)
        self.step += report.steps
        self.updates += report.updates

    def metrics(self) -> list[dict[str, float]]:
        """The run's row, with the workers' means, and then their own rows."""
        rows, staleness, self._rows, self._staleness = self._rows, self._staleness, [], []
        names = dict.fromkeys(name for row in rows for name in row if name not in ("worker", "worker_step"))
        own = {name: fmean(row[name] for row in rows if name in row) for name in names}
        if staleness:
            own |= {"staleness": fmean(staleness), "staleness_max": max(staleness)}
        return [{**own, "dropped_rounds": self._dropped}, *rows]

    def wrapper_states(self) -> dict[str, Any]:
        return self._wrapper_states

    def save(self, replay_folder: Path | None) -> tuple[dict[str, Any], dict[str, str]]:
        workers, segments = self._workers.save(replay_folder)
        state = {
            "network": self.network.state_dict(),
            "counts": [self.step, self.updates, self._dropped],
            "returns": [list(recent) for recent in self._returns],
            "rows": list(self._rows),
            "staleness": list(self._staleness),
            "workers": workers,
            "backend": self.backend,
            "wrapper_states": self._wrapper_states,
        }
        return state, segments

    def load(self, state: Mapping[str, Any], replay_folder: Path | None, progress: object = None) -> list[str]:
        self._wrapper_states, self.backend = state.get("wrapper_states", {}), state.get("backend")
        self.network.load_state_dict(state["network"])
        self._now = Pull(Snapshot.of(*self._network), 0, 0)
        self.step, self.updates, self._dropped = state["counts"]
        self._returns = [deque(recent, RECENT) for recent in state["returns"]]
        self._rows, self._staleness = list(state["rows"]), list(state["staleness"])
        return self._workers.start(state["workers"], replay_folder)
