"""How the rows of one column are held: raw, as optional byte strings, or compressed."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, Protocol

import lz4.block
import numpy as np

Saved = Mapping[str, np.ndarray]


class Column(Protocol):
    def __setitem__(self, row: int, value: Any) -> None: ...

    def take(self, rows: np.ndarray) -> np.ndarray: ...

    def export(self, rows: np.ndarray) -> Saved: ...

    def restore(self, rows: np.ndarray, saved: Saved) -> None: ...


class Dense:
    """One preallocated array. The system hands over its memory only as rows are written."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self.values = np.zeros((rows, *shape), dtype)

    def __setitem__(self, row: int, value: Any) -> None:
        self.values[row] = value

    def take(self, rows: np.ndarray) -> np.ndarray:
        return self.values.take(rows, axis=0)

    def export(self, rows: np.ndarray) -> Saved:
        return {"values": self.take(rows)}

    def restore(self, rows: np.ndarray, saved: Saved) -> None:
        self.values[rows] = saved["values"]


class Sparse:
    """An array for the few rows that have one. The others take no memory and read as zeros."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: str) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.blobs = [b""] * rows

    def __setitem__(self, row: int, value: np.ndarray | None) -> None:
        self.blobs[row] = b"" if value is None else value.astype(self.dtype, copy=False).tobytes()

    def take(self, rows: np.ndarray) -> np.ndarray:
        values = np.zeros((len(rows), *self.shape), self.dtype)
        for i, row in enumerate(rows.tolist()):
            if blob := self.blobs[row]:
                values[i] = np.frombuffer(blob, self.dtype).reshape(self.shape)
        return values

    def export(self, rows: np.ndarray) -> Saved:
        blobs = [self.blobs[row] for row in rows.tolist()]
        return {"bytes": np.frombuffer(b"".join(blobs), np.uint8), "bounds": np.cumsum([0, *map(len, blobs)])}

    def restore(self, rows: np.ndarray, saved: Saved) -> None:
        data = saved["bytes"].tobytes()
        for row, (start, stop) in zip(rows.tolist(), pairwise(saved["bounds"].tolist()), strict=True):
            self.blobs[row] = data[start:stop]


class Compressed(Sparse):
    """Each row as one LZ4 block."""

    WORTHWHILE = 128  # bytes a row; below it, the bookkeeping costs more than compression saves

    def __setitem__(self, row: int, value: np.ndarray | None) -> None:
        self.blobs[row] = lz4.block.compress(np.ascontiguousarray(value, self.dtype).tobytes())

    def take(self, rows: np.ndarray) -> np.ndarray:
        wanted = rows.ravel().tolist()
        plain = {row: lz4.block.decompress(self.blobs[row]) for row in set(wanted)}  # stacks overlap
        joined = bytearray().join([plain[row] for row in wanted])
        return np.frombuffer(joined, self.dtype).reshape(*rows.shape, *self.shape)
