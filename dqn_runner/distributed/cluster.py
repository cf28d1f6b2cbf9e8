"""Starting a private Ray or joining a cluster, and what a process may ask of either."""

import logging
import math
import os
import secrets
import signal
import site
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import psutil

from dqn_runner.errors import InputError, RunError, import_extra

# Left to itself, Ray listens on the machine's outside address and reports its use.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# Left to itself, it tries for many minutes to reach a cluster.
_IMPATIENT = {"RAY_gcs_server_port_wait_time_s": "1", "RAY_py_gcs_connect_timeout_s": "10"}
_QUIET: dict[str, Any] = {"logging_level": logging.CRITICAL, "log_to_driver": False}
_CONNECT_SECONDS, _EXIT_SECONDS = 5, 5


class Cluster:
    """A connection to Ray that lasts as long as `cleanup`. One that the process already has is used and left open."""

    def __init__(self, address: str | None, key: str, cpus: int, cleanup: ExitStack) -> None:
        """`key` is the config's name for `address`, and `cpus` the size of a private Ray."""
        self.ray: Any = import_ray(address)
        self.private = address is None and not self.ray.is_initialized()
        if not self.ray.is_initialized():
            with _sigterm_kept():
                if address is None:
                    _start(self.ray, cpus, cleanup)
                else:
                    _join(self.ray, address, key, cleanup)

    def room(self, cpus: int, gpus: float) -> int:
        """How many processes of this size the machines could hold if they were idle."""
        nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"]]
        return sum(int(min(n.get("CPU", 0) / cpus, n.get("GPU", 0) / gpus if gpus else math.inf)) for n in nodes)

    def gpu_share(self, device: str, processes: int) -> float:
        """The part of a GPU for each of `processes`, so that all fit. 0 if they are to use none."""
        gpus = self.ray.cluster_resources().get("GPU", 0) if device in ("auto", "cuda") else 0
        if device == "cuda" and not gpus:
            raise InputError("device=cuda, but Ray sees no GPU. Use device=auto or device=cpu.")
        return 10_000 // math.ceil(processes / gpus) / 10_000 if gpus else 0.0  # Ray counts in ten-thousandths


def import_ray(address: str | None) -> ModuleType:
    """Ray reads some of its settings as it is imported."""
    with _environment(_LOOPBACK if address is None else _IMPATIENT):
        return import_extra("ray", "ray", "Running on Ray")


def _start(ray: ModuleType, cpus: int, cleanup: ExitStack) -> None:
    # Unless it finds this file in HOME, Ray asks the cloud providers' metadata addresses where it is running.
    home = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dqn-ray-"))
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    settings = {
        **_LOOPBACK,
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),  # or packages under the real HOME would be lost
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_worker_niceness": "0",  # Ray's own 15 would starve the workers on a busy machine
    }
    cleanup.enter_context(_private_mode(ray))
    others = psutil.Process().children()
    started: list[psutil.Process] = []
    cleanup.callback(_stop, ray, started)
    try:
        with _environment(settings):
            ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", num_cpus=cpus, **_QUIET)
    except Exception as error:
        raise RunError(f"Ray could not start ({brief(error)}). Its logs are under ray/ in the temp folder.") from error
    finally:
        started += [child for child in psutil.Process().children() if child not in others]


@contextmanager
def _private_mode(ray: ModuleType) -> Iterator[None]:
    """Ray reads two settings once in a process, which may use other clusters before and after this one."""
    constants, tokens = ray._private.ray_constants, ray._raylet.AuthenticationTokenLoader.instance()
    before, constants.ENABLE_RAY_CLUSTER = constants.ENABLE_RAY_CLUSTER, False
    tokens.reset_cache()
    try:
        yield
    finally:
        constants.ENABLE_RAY_CLUSTER = before
        tokens.reset_cache()


def _stop(ray: ModuleType, started: list[psutil.Process]) -> None:
    """Ray's own shutdown returns while some of its processes live on."""
    family = list(started)
    for process in started:
        with suppress(psutil.Error):
            family += process.children(recursive=True)
    ray.shutdown()
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(family, _EXIT_SECONDS)


def _join(ray: ModuleType, address: str, key: str, cleanup: ExitStack) -> None:
    fix = (
        "Give the HOST:PORT that `ray start --head` printed, on a machine of that cluster, "
        f"or {key}=null to use this machine alone."
    )
    try:
        if address != "auto":
            _knock(address)
        cleanup.callback(ray.shutdown)
        with _environment(_IMPATIENT):
            ray.init(address=address, **_QUIET)
    except Exception as error:
        raise InputError(f"{key}={address}: no Ray cluster can be joined there ({brief(error)}). {fix}") from error


def _knock(address: str) -> None:
    """Fail at once, and with the system's reason, where nothing listens."""
    parts = urlsplit(f"//{address}")
    if "/" in address or not (parts.hostname and parts.port):
        raise ValueError("it is not of the form HOST:PORT")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


def brief(error: BaseException) -> str:
    """The last line of an error: Ray's own hold whole tracebacks."""
    lines = str(error).strip().splitlines()
    return lines[-1].strip().rstrip(".") if lines else type(error).__name__


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _sigterm_kept() -> Iterator[None]:
    """`ray.init` installs a handler that exits at once, and the run has yet to save."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
