"""What the fork server does once, so that no job has to. Nothing here may start a thread or touch a GPU."""

import atexit
import gc
import os

from numba.core.registry import cpu_target

import dqn_runner.run.session
import dqn_runner.sweeps.launchers.local  # noqa: F401

# Numba fills these tables when a kernel is first called, cached or not, which takes most of a second.
cpu_target.typing_context.refresh()
cpu_target.target_context.refresh()
gc.freeze()  # or each job's collector would walk, and so copy, all that was imported


@atexit.register
def _leave_at_once(server: int = os.getpid()) -> None:
    """The server has nothing to save, and unloading PyTorch would keep the command waiting for a second."""
    if os.getpid() == server:
        os._exit(0)
