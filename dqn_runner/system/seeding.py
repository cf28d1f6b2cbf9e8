"""Independent random streams, all derived from the run's seed."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


def derive_seed(seed: int, *path: str | int) -> int:
    """A 31-bit seed for the part that `path` names, such as `("env", 3)`."""
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in path]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)


def stream(seed: int, *path: str | int) -> np.random.Generator:
    return np.random.default_rng(derive_seed(seed, *path))


def seed_globals(seed: int) -> None:
    """Seed the process-wide streams, which network layers and users' own code draw from."""
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def global_state() -> dict[str, Any]:
    import torch

    state = {"python": random.getstate(), "numpy": np.random.get_state(legacy=False), "torch": torch.get_rng_state()}
    if torch.cuda.is_initialized():
        state["cuda"] = torch.cuda.get_rng_state()
    if torch.backends.mps.is_available():
        state["mps"] = torch.mps.get_rng_state()
    return state


def set_global_state(state: dict[str, Any]) -> None:
    import torch

    version, words, spare = state["python"]
    random.setstate((version, tuple(words), spare))
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if "cuda" in state and torch.cuda.is_available():
        torch.cuda.set_rng_state(state["cuda"])
    if "mps" in state and torch.backends.mps.is_available():
        torch.mps.set_rng_state(state["mps"])


@contextmanager
def host_streams_kept() -> Iterator[None]:
    """Put Python's and NumPy's process-wide streams back after a block. An env's process has no PyTorch."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def isolated(seed: int | None = None) -> Iterator[None]:
    """Run a block, on freshly seeded process-wide streams if there is a seed, and then put them back as they were."""
    saved = global_state()
    if seed is not None:
        seed_globals(seed)
    try:
        yield
    finally:
        set_global_state(saved)
