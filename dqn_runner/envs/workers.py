"""Groups of envs in worker processes, behind the same methods as one `Group`.

Workers are fresh interpreters: a fork is unsafe beside PyTorch's threads, and `multiprocessing` would run the user's
script again. Classes that such a script defines reach them by value, through cloudpickle.

Actions, frames and rewards pass through memory that all share. A pipe carries only the word to step, and the episodes
that ended.
"""

import faulthandler
import mmap
import os
import pickle
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import IO, Any

import cloudpickle
import numpy as np

from dqn_runner.envs.group import Calls, Group
from dqn_runner.envs.make import Recipe
from dqn_runner.envs.spec import Spec
from dqn_runner.envs.timesteps import TimeSteps
from dqn_runner.errors import InputError, RunError, caution, cautions_to
from dqn_runner.system.resources import cores, require_posix
from dqn_runner.system.seeding import derive_seed
from dqn_runner.system.signals import STOP_SIGNALS

_GRACE_SECONDS = 5.0  # for a worker to close its envs


class Workers:
    def __init__(self, recipe: Recipe, num_envs: int, seed: int) -> None:
        require_posix("env.parallel=true", "set env.parallel=false")
        try:
            pickled = cloudpickle.dumps(recipe)
        except Exception as error:
            raise InputError(
                f"env.parallel=true cannot send {recipe.cfg.id} to a worker ({error}). "
                "Define the env and its wrappers in a module, or set env.parallel=false."
            ) from error
        count = min(num_envs, cores())
        self._workers: list[_Worker] = []
        self._num_envs, self._stepping, self._memory = num_envs, False, _nameless_file()
        try:
            for k in range(count):
                self._workers.append(
                    _Worker(range(k * num_envs // count, (k + 1) * num_envs // count), self._memory.fileno())
                )
            self._exchange({w: (pickled, w.envs, seed, count) for w in self._workers})
        except BaseException:
            self.close()
            raise

    def allocate(self, spec: Spec) -> TimeSteps:
        self._memory.truncate(TimeSteps.size(spec, self._num_envs))
        self._exchange(dict.fromkeys(self._workers, ("allocate", spec)))
        self._steps = TimeSteps(spec, self._num_envs, mmap.mmap(self._memory.fileno(), 0))
        return self._steps

    def start_step(self) -> None:
        if not self._stepping:
            self._stepping = True
            for worker in self._workers:
                worker.send(None)

    def step(self) -> None:
        self.start_step()
        self._stepping = False
        self._steps.episodes = dict(self._replies(self._workers))

    def call(self, method: str, calls: Calls) -> list[Any]:
        if self._stepping:  # the run has failed meanwhile
            self.step()
        shares = {w: {i: calls[i] for i in calls if i in w.envs} for w in self._workers}
        return self._exchange({w: ("call", method, share) for w, share in shares.items() if share})

    def close(self) -> None:
        for worker in self._workers:
            worker.connection.close()
        for worker in self._workers:
            worker.join()
        self._memory.close()

    def _exchange(self, requests: Mapping["_Worker", tuple[Any, ...]]) -> list[Any]:
        for worker, request in requests.items():
            worker.send(request)
        return self._replies(requests)

    def _replies(self, workers: Iterable["_Worker"]) -> list[Any]:
        """Every reply is read before a failure is raised, so that none is left to be taken for a later one."""
        results = []
        for reply in [worker.receive() for worker in workers]:
            if isinstance(reply, tuple):
                error, cause = reply
                raise error from cause
            results += reply
        return results


class _Worker:
    """The parent's end of one worker. A reply is a list of results, or a tuple of an error and its cause.

    Warnings come before it, as strings.
    """

    def __init__(self, envs: range, memory: int) -> None:
        self.envs = envs
        self.connection, theirs = Pipe()
        program = f"from {__name__} import serve; serve({theirs.fileno()}, {memory}, {os.getpid()})"
        path = os.pathsep.join(str(entry) or os.curdir for entry in sys.path)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", program],
                env={**os.environ, "PYTHONPATH": path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), memory],
                start_new_session=True,  # out of reach of signals to the parent's group
            )

    def send(self, request: tuple[Any, ...] | None) -> None:
        """None asks for a step."""
        with suppress(OSError):  # `receive` reports a dead worker
            _send(self.connection, _packed(request))

    def receive(self) -> Any:
        try:
            while isinstance(reply := _receive(self.connection), str):
                caution(reply)
            return reply or []
        except (EOFError, OSError) as error:
            message = (
                f"The worker process of envs {list(self.envs)} died with exit status {self.join()}. "
                "Set env.parallel=false to run them in this process."
            )
            return RunError(message), error

    def join(self) -> int:
        try:
            return self._process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


def _packed(message: object) -> bytes:
    return pickle.dumps(message, pickle.HIGHEST_PROTOCOL) if message else b""


def _send(connection: Connection, packed: bytes) -> None:
    """A byte says whether a message follows. Most steps need none, and `Connection` takes longer than storing them."""
    os.write(connection.fileno(), b"1" if packed else b"0")
    if packed:
        connection.send_bytes(packed)


def _receive(connection: Connection) -> Any:
    """`recv` raises EOFError if the other end has closed."""
    return None if os.read(connection.fileno(), 1) == b"0" else connection.recv()


def _nameless_file() -> IO[bytes]:
    """It goes with the last process that has it open, however that ends, and `/dev/shm` does not limit its size."""
    return os.fdopen(os.memfd_create("envs"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()


def serve(descriptor: int, memory: int, parent: int) -> None:
    """A worker's whole life: answer requests until the parent closes the connection or dies."""
    for number in STOP_SIGNALS:  # schedulers signal every process, and the parent has yet to save
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()
    faulthandler.enable()
    for each in (descriptor, memory):
        os.set_inheritable(each, False)
    connection = Connection(descriptor)
    group = None
    with suppress(EOFError, OSError), cautions_to(lambda text: _send(connection, _packed(text))):
        while True:
            request = _receive(connection)
            try:
                results: Any = []
                if group is None:
                    recipe, envs, seed, workers = request
                    _seed_globals(seed, envs[0])
                    group = Group(pickle.loads(recipe), envs)
                elif request is None:
                    group.step()
                    results = group.steps.episodes.items()
                elif request[0] == "allocate":
                    group.allocate(request[1], mmap.mmap(memory, 0))
                else:
                    if request[1] == "reset":
                        _seed_globals(request[2][envs[0]][0], envs[0])
                    results = group.call(*request[1:])
                reply = _packed(list(results))
            except Exception as error:
                reply = _packed((_portable(error), error.__cause__ and _portable(error.__cause__)))
            _send(connection, reply)
            if group is not None and request is None:
                group.reset_ahead(workers - 1)
    if group is not None:
        group.close()


def _seed_globals(seed: int, first_env: int) -> None:
    """For envs that draw from the process-wide streams."""
    seed = derive_seed(seed, "worker", first_env)
    random.seed(seed)
    np.random.seed(seed)


def _exit_without(parent: int) -> None:
    """End a worker that is stuck inside an env, and so cannot see its connection close."""
    while os.getppid() == parent:
        time.sleep(0.5)
    time.sleep(1.0)
    os._exit(1)


def _portable(error: BaseException) -> BaseException:
    """The error, or a stand-in if it cannot be pickled, with its traceback as a note."""
    copy = error if _survives(error) else RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
    return copy


def _survives(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True
