"""How the rows of one column are held: raw, as optional byte strings, or compressed."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from math import prod
from typing import Any, Protocol

import lz4.block
import numpy as np

from dqn_runner.system.compiling import bound, exact_kernel

Saved = Mapping[str, np.ndarray]


class Column(Protocol):
    def writer(self, rows: np.ndarray, *sources: np.ndarray) -> Callable[[], None]:
        """A call that gives `rows[k, i]`, unless negative, the last bytes of `sources[k][i]`: its newest frame."""

    def take(self, rows: np.ndarray) -> np.ndarray: ...

    def export(self, rows: np.ndarray) -> Saved: ...

    def restore(self, rows: np.ndarray, saved: Saved) -> None: ...


class Dense:
    """One preallocated array. The system hands over its memory only as rows are written."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self.values = np.zeros((rows, *shape), dtype)
        self._bytes = self.values.reshape(rows, -1).view(np.uint8)

    def writer(self, rows: np.ndarray, *sources: np.ndarray) -> Callable[[], None]:
        return bound(_copy_rows, self._bytes, rows, sources)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values.take(rows, axis=0)

    def export(self, rows: np.ndarray) -> Saved:
        """Screens shrink tenfold in less time than it would take to write them whole."""
        if self.values.dtype != np.uint8 or self._bytes.shape[1] < Compressed.WORTHWHILE:
            return {"values": self.take(rows)}
        return {"lz4": np.frombuffer(lz4.block.compress(self.take(rows), store_size=False), np.uint8)}

    def restore(self, rows: np.ndarray, saved: Saved) -> None:
        if "lz4" in saved:
            plain = lz4.block.decompress(saved["lz4"], len(rows) * self._bytes.shape[1])
            self._bytes[rows] = np.frombuffer(plain, np.uint8).reshape(len(rows), -1)
        else:
            self.values[rows] = saved["values"]


class Sparse:
    """An array for the few rows that have one. The others take no memory and read as zeros."""

    pack: Callable[[Any], bytes] = staticmethod(bytes)

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.blobs = np.full(rows, b"", object)
        self._width = prod(shape) * self.dtype.itemsize

    def writer(self, rows: np.ndarray, *sources: np.ndarray) -> Callable[[], None]:
        def write() -> None:
            for each, source in zip(rows, sources, strict=True):
                self.put(each, source)

        return write

    def put(self, rows: np.ndarray, source: np.ndarray) -> None:
        for i, row in enumerate(rows.tolist()):
            if row >= 0:
                self.blobs[row] = self.pack(source[i, -self._width :])

    def clear(self, rows: np.ndarray) -> None:
        self.blobs[rows[rows >= 0]] = b""

    def take(self, rows: np.ndarray) -> np.ndarray:
        values = np.zeros((len(rows), *self.shape), self.dtype)
        for i, row in enumerate(rows.tolist()):
            if blob := self.blobs[row]:
                values[i] = np.frombuffer(blob, self.dtype).reshape(self.shape)
        return values

    def export(self, rows: np.ndarray) -> Saved:
        blobs = self.blobs[rows].tolist()
        return {"bytes": np.frombuffer(b"".join(blobs), np.uint8), "bounds": np.cumsum([0, *map(len, blobs)])}

    def restore(self, rows: np.ndarray, saved: Saved) -> None:
        data = saved["bytes"].tobytes()
        for row, (start, stop) in zip(rows.tolist(), pairwise(saved["bounds"].tolist()), strict=True):
            self.blobs[row] = data[start:stop]


class Compressed(Sparse):
    """Each row as one LZ4 block."""

    WORTHWHILE = 128  # bytes a row; below it, the bookkeeping costs more than compression saves

    pack = staticmethod(lz4.block.compress)

    def take(self, rows: np.ndarray) -> np.ndarray:
        wanted = rows.ravel().tolist()
        plain = {row: lz4.block.decompress(self.blobs[row]) for row in set(wanted)}  # stacks overlap
        joined = bytearray().join([plain[row] for row in wanted])
        return np.frombuffer(joined, self.dtype).reshape(*rows.shape, *self.shape)


@exact_kernel
def _copy_rows(column: np.ndarray, rows: np.ndarray, sources: tuple[np.ndarray, ...]) -> None:
    for k, source in enumerate(sources):
        for i, row in enumerate(rows[k]):
            if row >= 0:
                to, newest = column[row], source[i, source.shape[1] - column.shape[1] :]
                for at in range(len(to)):
                    to[at] = newest[at]
