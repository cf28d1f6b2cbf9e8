"""This machine: its cores and GPUs, and processes that start with PyTorch already imported."""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from hydra.core.utils import env_override

from dqn_runner.config.keys import GROUPS, flatten, within
from dqn_runner.config.resolving import resolve_key
from dqn_runner.errors import InputError, RunError
from dqn_runner.sweeps.task import Task
from dqn_runner.system.signals import STOP_SIGNALS

_EXIT_SECONDS = 10
_PROBE_SECONDS = 6  # after that, a job finds out for itself
_BUILT_FROM = ("num_envs", "device", "init_from", "callbacks")
_NEVER_BUILT_FROM = ("optimizer", "agent.gamma", "exploration.start", "exploration.end", "exploration.steps")


def share(slot: int, slots: int, cores: int, gpus: Sequence[str], device: str, each: int = 1) -> dict[str, str]:
    """The environment that gives one of `slots` parallel jobs its part of the cores, and `each` GPUs.

    Every job gets the same number of cores, because the number of threads changes the last bits of a result.
    """
    environment = {"DQN_RUNNER_CORES": str(max(1, cores // slots))}
    if gpus and device in ("auto", "cuda"):
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[(slot * each + i) % len(gpus)] for i in range(each))
    return environment


@contextlib.contextmanager
def signals_held(*numbers: int) -> Iterator[None]:
    """Processes started inside inherit the block, so Ctrl-C cannot hit them before they are ready for it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def start_process(function: Callable[..., Any], *args: Any) -> tuple[BaseProcess, Connection]:
    """Call `function` in a new process. The connection gets what it returns, or closes if the process dies."""
    # Forking is not safe once macOS has loaded its GPU frameworks.
    context: Any = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(["dqn_runner.sweeps.launchers.preload"])
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(sender, function, args))
    resource_tracker.ensure_running()  # it lifts the block on signals when it starts
    with signals_held(*STOP_SIGNALS), sender:
        process.start()
    return process, receiver


def result_of(process: BaseProcess, receiver: Connection) -> Any:
    """What a process that has answered or ended returned. Raises `RunError` if it died first."""
    results = []
    with receiver, contextlib.suppress(EOFError):
        if receiver.poll():
            results.append(receiver.recv())
    process.join(_EXIT_SECONDS)
    assert process.pid is not None
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # whatever it left running, such as an env's emulator
    process.join()
    if not results:
        raise RunError(_death(process.exitcode or 0))
    return results[0]


def stop_fork_server() -> None:
    """Without this it would outlive the command by a moment. Python has no public way to wait for it."""
    forkserver._forkserver._stop()  # type: ignore[attr-defined]


def probe(tasks: Sequence[Task]) -> list[str]:
    """Make the checks that need each task's env, in a process that may crash, and return the ids of the GPUs."""
    process, receiver = start_process(_probe, tasks)
    try:
        wait([receiver, process.sentinel])
    except KeyboardInterrupt:
        process.kill()
        process.join()
        raise
    try:
        result = result_of(process, receiver)
    except RunError as error:
        raise InputError(f"The jobs' envs could not be checked. {error} Run one job by itself to see why.") from error
    if isinstance(result, InputError):
        raise result
    return result


def die_with(wait_for_driver: Callable[[], object]) -> None:
    """End this job and its children when the driver is killed, so that no orphan holds its folder against a resume."""

    def watch() -> None:
        wait_for_driver()
        os.killpg(0, signal.SIGKILL)

    os.setpgid(0, 0)  # also keeps the terminal's Ctrl-C away, so that a job is asked to stop only once
    threading.Thread(target=watch, daemon=True).start()


def _serve(sender: Connection, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
    driver = multiprocessing.parent_process()
    assert driver is not None
    die_with(driver.join)
    with contextlib.suppress(KeyboardInterrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        sender.send(function(*args))


def _probe(tasks: Sequence[Task]) -> list[str] | InputError:
    import torch

    from dqn_runner.run import session

    deadline = math.inf
    for task in _most_unlike_first(tasks):
        if time.monotonic() > deadline:
            break
        try:
            with env_override({key: str(value) for key, value in _variables(task).items()}):
                session.preflight(task.placed_config())
        except InputError as error:
            return InputError(f"In the job with {' '.join(task.overrides)}: {error}")
        except Exception:  # not the config's fault; the job will report it, and the others can run
            continue
        finally:
            deadline = min(deadline, time.monotonic() + _PROBE_SECONDS)  # the first one compiles
    count = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def _most_unlike_first(tasks: Sequence[Task]) -> list[Task]:
    """One task for each way of building a run. Those with a section's value that no earlier one has come first."""
    seen: set[Any] = set()
    first: list[Task] = []
    later: list[Task] = []
    for task in tasks:
        leaves = flatten(
            {group: task.config.get(group) for group in (*GROUPS, "eval")}
            | {"": {key: task.config.get(key) for key in _BUILT_FROM}}
        )
        parts = frozenset((key, repr(value)) for key, value in leaves.items() if not within(key, *_NEVER_BUILT_FROM))
        if parts not in seen:
            (later if parts <= seen else first).append(task)
            seen |= {parts, *parts}
    return [*first, *later]


def _variables(task: Task) -> dict[str, Any]:
    return resolve_key({**task.config, "hydra": task.hydra}, "hydra.job.env_set") or {}


def _death(exit_code: int) -> str:
    if exit_code >= 0:
        return f"Its process ended with status {exit_code} and no result."
    hint = ", as happens when memory runs out" if -exit_code == signal.SIGKILL else ""
    return f"Its process was killed by {signal.Signals(-exit_code).name}{hint}."
