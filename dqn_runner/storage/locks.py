"""One process to a folder. The system lets go of the lock however that process ends."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dqn_runner.errors import InputError, caution

LOCK = ".lock"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def _lock(folder: Path, timeout: float) -> Any:
    """A lock that is only a file would outlast a killed job, and keep its requeued self out."""
    from filelock import FileLock  # it imports asyncio, which `--help` can do without

    return FileLock(folder / LOCK, timeout=timeout, fallback_to_soft=False)


def is_held(folder: Path) -> bool:
    if not (folder / LOCK).exists():
        return False
    try:
        with _lock(folder, 0):
            return False
    except OSError as error:
        return isinstance(error, TimeoutError)


@contextmanager
def holding(folder: Path, busy: str, elsewhere: str) -> Iterator[None]:
    lock = _lock(folder, 0.5)  # long enough to outwait an `is_held`
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except TimeoutError:
        raise InputError(busy) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise InputError(f"Cannot write to {folder} ({error.strerror}). {elsewhere}") from error
        caution(f"The file system of {folder} has no locks. Take care not to resume it while it is still going.")
    try:
        yield
    finally:
        lock.release()
