"""`dqn-run` in real processes that send themselves a signal at a chosen moment.

They are forked from a server that has done the imports, which makes each start cheap.
"""

import io
import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
from contextlib import redirect_stderr

import psutil
from run_tools import signalling

from dqn_runner.cli.run import main
from dqn_runner.run import watchdog

_FILE_EVENTS = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate")


def exit_status(target, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["dqn_runner.run.session", "dqn_runner.cli.run", "pytest", "torch._dynamo"])
    process = context.Process(target=target, args=arguments)
    process.start()
    try:
        process.join()
    finally:
        process.kill()
    return process.exitcode


def signal_at_step(overrides, number, step):
    with signalling(number, step):
        sys.exit(main(overrides))


def impatient(overrides):
    watchdog.GRACE_SECONDS = watchdog._LAST_SECONDS = 0.5
    sys.exit(main(overrides))


def refuse_each(commands, folder):
    """Under a cap on memory, each must be refused with a message that has the given words."""
    os.chdir(folder)
    room = psutil.Process().memory_info().vms + (2 << 30)
    resource.setrlimit(resource.RLIMIT_AS, (room, room))
    for overrides, words in commands:
        with redirect_stderr(io.StringIO()) as printed:
            status = main(overrides)
        assert (status, words in printed.getvalue()) == (2, True), (overrides[-1][:80], printed.getvalue()[:900])


def signal_while_saving(overrides, number, operation):
    operations = itertools.count(1)
    _before_each_change(lambda: next(operations) == operation and signal.raise_signal(number))
    sys.exit(main(overrides))


def copy_while_saving(overrides, folder, copies):
    """Copy the folder as a kill would leave it, before each file operation of every checkpoint."""
    numbers, busy = itertools.count(), []

    def copy():
        if not busy:
            busy.append(True)
            shutil.copytree(folder, copies / f"{next(numbers):04d}")
            busy.clear()

    _before_each_change(copy)
    sys.exit(main(overrides))


def limit_file_size(overrides, size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    sys.exit(main(overrides))


def _before_each_change(action):
    def hook(event, arguments):
        if event in _FILE_EVENTS and "/checkpoints/" in str(arguments[0]) and arguments[1:2] != ("r",):
            action()

    sys.addaudithook(hook)
