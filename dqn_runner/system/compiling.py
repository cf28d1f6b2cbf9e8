"""Numba, with a cache that a read-only install and a cluster's mixed nodes can live with."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding

PACKAGE = Path(__file__).parents[1]
_SOURCES = ("kernels/*.py", "replay/*.py", "envs/timesteps.py", "envs/vector/books.py", "system/compiling.py")

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that Python calls, when it first does.

    Call it with one set of types: Numba's cache can mix up two that different processes save at the same time.
    """
    folder, configured = cache_folder(), numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
    try:
        return numba.njit(function, cache=folder is not None, **{**_OPTIONS, **options})
    finally:
        numba.config.CACHE_DIR = configured  # type: ignore[attr-defined]


long_kernel = partial(kernel, nogil=True)
"""One that lets other threads run meanwhile."""

exact_kernel = partial(kernel, fastmath=False)
"""One that rounds as it is written."""


def helper(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call. It is saved as a part of them."""
    return numba.njit(function, **_OPTIONS, **_NO_WRAPPERS, **options)


@cache
def cpu_features() -> str:
    """What code is compiled for, as in `+avx2,-avx512f`."""
    if (chosen := numba.config.CPU_FEATURES) is not None:  # type: ignore[attr-defined]
        return chosen
    with suppress(RuntimeError):
        return binding.get_host_cpu_features().flatten()
    return ""


@cache
def cache_folder() -> Path | None:
    """The first place that can be written to, or None: each run then compiles afresh.

    Its name stands for the processor and for all the sources. Numba's own index is shared by all processors, which race
    on it, and does not notice a change in a function that a kernel calls.
    """
    cpu = numba.config.CPU_NAME or binding.get_host_cpu_name()  # type: ignore[attr-defined]
    digest = hashlib.sha256(f"{cpu} {cpu_features()} {numba.__version__}".encode())
    for path in sorted(path for pattern in _SOURCES for path in PACKAGE.glob(pattern)):
        digest.update(path.read_bytes())
    users = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111  (Path's may raise)
    for root in (os.environ.get("NUMBA_CACHE_DIR"), PACKAGE / "__pycache__", os.path.isabs(users) and users):  # noqa: PTH117
        if root:
            folder = Path(root, "dqn-runner-kernels", digest.hexdigest()[:16])
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def bound(kernel: Any, *arguments: Any, later: tuple[Any, ...] = ()) -> Callable[..., Any]:
    """A kernel with its first arguments given, for a call at every step. `later` has examples of the others.

    It is compiled for their types now, so no call looks them up, or checks them.
    """
    return partial(kernel.compile(tuple(map(numba.typeof, (*arguments, *later)))), *arguments)
