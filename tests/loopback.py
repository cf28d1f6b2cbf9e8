"""Ray and the trackers only ever start inside a network namespace that has nothing but loopback."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

PATIENCE = 300  # seconds after which a wait has failed; no passing test comes near it


class Namespace:
    """Runs commands in the namespace, from `folder`, and knows every process in it."""

    def __init__(self, holder, flags, folder, temp):
        self._holder, self.folder = holder, folder
        self._enter = ["nsenter", f"--target={holder.pid}", "--net", *flags]
        self._name = Path(f"/proc/{holder.pid}/ns/net").readlink()
        self.environment = {**os.environ, "TMPDIR": temp, "RAY_TMPDIR": temp}
        self.environment |= {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
        self.environment |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
        self.environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def start(self, *command, **environment):
        with tempfile.NamedTemporaryFile(dir=self.environment["TMPDIR"], delete=False) as output:
            process = subprocess.Popen(
                [*self._enter, *map(str, command)],
                cwd=self.folder,
                env=self.environment | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.output = Path(output.name).read_text
        return process

    def run(self, *command, status=0, **environment):
        return self.finish(self.start(*command, **environment), status)

    def finish(self, process, status):
        assert process.wait(PATIENCE) == status, process.output()
        return process.output()

    def wait_for(self, condition, process=None):
        """The condition's first true value. It fails if `process` ends before that."""
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert process is None or process.poll() is None, process.output()
            assert time.monotonic() < deadline, process.output() if process else self.processes()
            time.sleep(0.1)
        return value

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(OSError):  # a process that has ended has no namespace
                if process.pid != self._holder.pid and Path(f"/proc/{process.pid}/ns/net").readlink() == self._name:
                    found.append(process)
        return found


def _hold_namespace():
    """A process that lives in a new namespace until its input closes, and the flags with which to enter that."""
    if missing := [tool for tool in ("unshare", "nsenter", "ip") if not shutil.which(tool)]:
        pytest.skip(f"This is only tested in a loopback-only network namespace, which takes {', '.join(missing)}")
    for create, enter in (("-n", []), ("-rn", ["--user", "--preserve-credentials"])):
        command = ["unshare", create, "sh", "-c", "ip link set lo up && echo up && exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if holder.stdout.readline() == b"up\n":
            return holder, enter
        reason = holder.communicate()[1].decode().strip()
    pytest.skip(f"This is only tested in a loopback-only network namespace, and none can be made here: {reason}")


@pytest.fixture
def loopback(tmp_path):
    holder, flags = _hold_namespace()
    shutil.copy(Path(__file__).parent / "distributed/brittle_env.py", tmp_path)
    with holder, tempfile.TemporaryDirectory(dir="/tmp") as temp:  # short, as Ray's sockets go in it
        namespace = Namespace(holder, flags, tmp_path, temp)
        yield namespace
        while left := namespace.processes():
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.05)
