"""`learning/augment.py` in one pass over a batch of bytes, with the same draws."""

import numpy as np
import torch

from dqn_runner.base.stream import Stream
from dqn_runner.learning import augment
from dqn_runner.system.compiling import long_kernel


def shifted(stacks: np.ndarray, stream: Stream) -> np.ndarray:
    if stacks.dtype != np.uint8:
        return augment.shifted(torch.from_numpy(stacks), stream).numpy()
    images = np.ascontiguousarray(stacks).reshape(len(stacks), -1, *stacks.shape[3:])
    drawn = (each.numpy() for each in augment.draw(torch.from_numpy(images), stream))
    return _crop(images, *drawn).reshape(stacks.shape)


@long_kernel
def _crop(images: np.ndarray, rows: np.ndarray, columns: np.ndarray, gains: np.ndarray) -> np.ndarray:
    result = np.empty(images.shape, np.float32)
    batch, channels, height, width = images.shape
    for b in range(batch):
        for c in range(channels):
            for y in range(height):
                source, row, gain = images[b, c, rows[b, y]], result[b, c, y], gains[b]
                for x in range(width):
                    row[x] = np.float32(source[np.uint64(columns[b, x])]) * gain
    return result
