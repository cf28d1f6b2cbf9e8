"""How the rows of one column are held: raw, as optional byte strings, or compressed."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from math import prod
from typing import Any, Protocol

import lz4.block
import numpy as np

from dqn_runner.system.compiling import exact_kernel

Saved = Mapping[str, np.ndarray]


class Column(Protocol):
    def put(self, rows: np.ndarray, source: np.ndarray) -> None:
        """Give each row that is not negative the last bytes of its row of `source`: the newest frame of a stack."""

    def take(self, rows: np.ndarray) -> np.ndarray: ...

    def export(self, rows: np.ndarray) -> Saved: ...

    def restore(self, rows: np.ndarray, saved: Saved) -> None: ...


class Dense:
    """One preallocated array. The system hands over its memory only as rows are written."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self.values = np.zeros((rows, *shape), dtype)
        self._bytes = self.values.reshape(rows, -1).view(np.uint8)

    def put(self, rows: np.ndarray, source: np.ndarray) -> None:
        _copy_rows(self._bytes, rows, source)

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values.take(rows, axis=0)

    def export(self, rows: np.ndarray) -> Saved:
        return {"values": self.take(rows)}

    def restore(self, rows: np.ndarray, saved: Saved) -> None:
        self.values[rows] = saved["values"]


class Sparse:
    """An array for the few rows that have one. The others take no memory and read as zeros."""

    pack: Callable[[Any], bytes] = staticmethod(bytes)

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.blobs = np.full(rows, b"", object)
        self._width = prod(shape) * self.dtype.itemsize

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
def _copy_rows(column: np.ndarray, rows: np.ndarray, source: np.ndarray) -> None:
    for i, row in enumerate(rows):
        if row >= 0:
            to, newest = column[row], source[i, source.shape[1] - column.shape[1] :]
            for k in range(len(to)):
                to[k] = newest[k]
