"""The workers as Ray actors: placing them, saving them, and replacing those that die."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dqn_runner.config.schema import Config
from dqn_runner.distributed.cluster import Cluster, brief
from dqn_runner.distributed.messages import Report, Snapshot
from dqn_runner.distributed.worker import Worker
from dqn_runner.distributed.workspace import Workspace
from dqn_runner.errors import InputError, RunError, RunnerError
from dqn_runner.networks.network import Network
from dqn_runner.storage.files import replacing, sync_folder
from dqn_runner.system.console import Display

PLACING_SECONDS = 90  # for a joined cluster to start a worker
STRAGGLER_SECONDS = 60  # for the rounds under way to end before a checkpoint
CLOSING_SECONDS = 5


class Died(RunError):
    """A worker's process or machine is gone."""


@dataclass
class WorkerHandle:
    """A worker's place in the run, which outlasts its process."""

    index: int
    actor: Any = None
    state: dict[str, Any] | None = None  # as last saved
    segments: dict[str, str] = field(default_factory=dict)
    deaths: int = 0  # since it last saved any progress


class RayWorkers:
    def __init__(
        self, config: Config, network: Network, learned: Any, cluster: Cluster, threads: int, display: Display
    ) -> None:
        """Workers begin as copies of `network`, with wrappers that have `learned` so much. `threads` is each one's."""
        self._learned = learned
        self._network, self._display, self._ray, self._private = network, display, cluster.ray, cluster.private
        workers = config.distributed.workers
        cpus, gpus = 1 if cluster.private else threads, cluster.gpu_share(config.device, workers)
        if (room := cluster.room(cpus, gpus)) < workers:
            raise InputError(
                f"distributed.workers={workers}, but the cluster has room for {room}, at {cpus} CPU(s) each. "
                "Lower distributed.workers or threads, or add machines with `ray start`."
            )
        self._config = config.model_copy(update={"threads": threads})
        self._actors = self._ray.remote(num_cpus=cpus, num_gpus=gpus)(Worker)
        self._workspace = Workspace.here(same_machine=cluster.private)
        self._handles = [WorkerHandle(index) for index in range(workers)]
        self._rounds: dict[Any, WorkerHandle] = {}  # under way, oldest first
        self._replay_folder: Path | None = None
        self._shared: tuple[Snapshot | None, Any] = None, None

    def start(self, saved: Sequence[Any] | None, replay_folder: Path | None) -> list[str]:
        self._replay_folder = replay_folder and replay_folder.resolve()
        for handle, (state, segments) in zip(self._handles, saved or (), strict=False):
            handle.state, handle.segments = state, segments
        return self._bring_up(self._handles)

    def send(self, worker: int, snapshot: Snapshot, most_steps: int | None) -> None:
        handle = self._handles[worker]
        while handle.actor is None:
            self._replace(handle, snapshot)
        if self._shared[0] is not snapshot:  # one copy serves every worker on a machine
            self._shared = snapshot, self._ray.put(snapshot)
        self._rounds[handle.actor.run_round.remote(self._shared[1], most_steps)] = handle

    def receive(self) -> tuple[int, Report | None]:
        (ready,), _ = self._ray.wait(list(self._rounds))
        handle = self._rounds.pop(ready)
        try:
            return handle.index, self._get(handle, ready)
        except Died as death:
            self._bury(handle, death)
            return handle.index, None

    def save(self, replay_folder: Path | None) -> tuple[list[Any], dict[str, str]]:
        """A worker that is dead or stuck keeps the state that it saved before."""
        folder = self._replay_folder = replay_folder and replay_folder.resolve()
        ended, late = self._ray.wait(list(self._rounds), num_returns=len(self._rounds), timeout=STRAGGLER_SECONDS)
        for call in ended:
            with suppress(Died):
                self._get(self._rounds[call], call)  # a worker that raised in mid-step must not be saved
        stuck = {self._rounds[call].index for call in late}
        handles = [handle for handle in self._handles if handle.actor is not None and handle.index not in stuck]
        remote = folder is not None and not self._private
        calls = [handle.actor.save.remote(handle.actor.scratch.remote() if remote else folder) for handle in handles]
        missed = {handle.index for handle in self._handles}
        for handle, call in zip(handles, calls, strict=True):
            with suppress(Died):  # its next round finds that out
                state, segments = self._get(handle, call)
                if folder and remote:
                    self._download(handle, [name for name in segments if name not in handle.segments], folder)
                if state["step"] > (handle.state["step"] if handle.state else 0):
                    handle.deaths = 0
                handle.state, handle.segments = state, segments
                missed.remove(handle.index)
        for index in sorted(missed):
            self._display.warn(f"Worker {index} does not answer, so this checkpoint has its earlier state, if any.")
            if folder is None:
                self._handles[index].segments = {}
        needed = {name: checksum for handle in self._handles for name, checksum in handle.segments.items()}
        return [(handle.state, handle.segments) for handle in self._handles], needed

    def close(self) -> None:
        actors = [handle.actor for handle in self._handles if handle.actor is not None]
        self._ray.wait([actor.close.remote() for actor in actors], num_returns=len(actors), timeout=CLOSING_SECONDS)
        for actor in actors:
            self._ray.kill(actor)

    def _bring_up(self, handles: list[WorkerHandle]) -> list[str]:
        for handle in handles:
            handle.actor = self._actors.remote(handle.index)
        calls = [handle.actor.enter.remote(self._workspace) for handle in handles]
        _, waiting = self._ray.wait(calls, num_returns=len(calls), timeout=None if self._private else PLACING_SECONDS)
        if waiting:
            raise InputError(
                f"The cluster did not start {len(waiting)} worker(s) within {PLACING_SECONDS} s. Other jobs hold its "
                "CPUs or GPUs, or it has lost a machine. See `ray status`, and free some or add a machine."
            )
        places = self._gather(handles, calls)
        for handle, (host, process) in zip(handles, places, strict=True):
            self._display.say(f"Worker {handle.index}: process {process} on {host}")

        first = {name: tensor.cpu().numpy() for name, tensor in self._network.state_dict().items()}
        crowds = Counter(host for host, _ in places)
        neighbours = [crowds[host] for host, _ in places]
        builds = [
            handle.actor.build.remote(self._config, first, self._learned, n)
            for handle, n in zip(handles, neighbours, strict=True)
        ]
        self._gather(handles, builds)
        notes = self._gather(
            handles, [handle.actor.start.remote(handle.state, self._upload(handle)) for handle in handles]
        )
        if not self._private:
            self._gather(handles, [handle.actor.clear_scratch.remote() for handle in handles])
        return [f"Worker {handle.index}: {note}" for handle, own in zip(handles, notes, strict=True) for note in own]

    def _bury(self, handle: WorkerHandle, death: Died) -> None:
        self._ray.kill(handle.actor)
        handle.actor = None
        handle.deaths += 1
        if handle.deaths > (allowed := self._config.distributed.max_restarts):
            raise RunError(
                f"{death} It has died {handle.deaths} time(s) with no progress saved in between, and "
                f"distributed.max_restarts={allowed}. Look for an env that crashes, or a machine short of memory."
            ) from death
        origin = f"its checkpoint, at its own step {handle.state['step']:,}" if handle.state else "the beginning"
        self._display.warn(f"{death} A new one starts from {origin}, with the server's weights.")

    def _replace(self, handle: WorkerHandle, snapshot: Snapshot) -> None:
        try:
            for note in self._bring_up([handle]):
                self._display.say(note)
            self._get(handle, handle.actor.catch_up.remote(snapshot))
        except Died as death:
            self._bury(handle, death)

    def _upload(self, handle: WorkerHandle) -> Path | None:
        """Put a worker's saved replay within its reach, and return the folder. One segment travels at a time."""
        if self._replay_folder is None or self._private:
            return self._replay_folder
        for name in handle.segments:
            self._get(handle, handle.actor.put_segment.remote(name, (self._replay_folder / name).read_bytes()))
        return self._get(handle, handle.actor.scratch.remote())

    def _download(self, handle: WorkerHandle, names: list[str], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            with replacing(folder / name) as file:
                file.write(self._get(handle, handle.actor.get_segment.remote(name)))
        sync_folder(folder)
        self._get(handle, handle.actor.clear_scratch.remote())

    def _gather(self, handles: list[WorkerHandle], calls: list[Any]) -> list[Any]:
        return [self._get(handle, call) for handle, call in zip(handles, calls, strict=True)]

    def _get(self, handle: WorkerHandle, call: Any) -> Any:
        """A call's result. What the worker raised is raised here, with its traceback as the cause."""
        errors = self._ray.exceptions
        try:
            return self._ray.get(call)
        except errors.RayTaskError as error:
            cause = error.cause
            kind = InputError if isinstance(cause, InputError) else RunError
            name = "" if isinstance(cause, RunnerError) else f"{type(cause).__name__}: "
            raise kind(f"Worker {handle.index}: {name}{cause}") from error
        except errors.RayError as error:
            if getattr(error, "actor_init_failed", False):
                raise InputError(
                    f"Worker {handle.index} cannot start ({brief(error)}). Install this dqn-runner on every machine."
                ) from error
            memory = isinstance(error, errors.OutOfMemoryError)
            raise Died(f"Worker {handle.index} {'ran out of memory' if memory else 'died'}.") from error
