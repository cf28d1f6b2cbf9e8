"""A graph's inputs: tensors at fixed addresses, which one copy fills."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np
import torch

_ALIGNMENT = 512  # bytes, as a tensor of its own has: kernels are chosen by it


class Inbox:
    def __init__(self, examples: Mapping[str, np.ndarray], device: torch.device) -> None:
        *starts, size = accumulate(
            (-(-each.nbytes // _ALIGNMENT) * _ALIGNMENT for each in examples.values()), initial=0
        )
        self._places = [
            (name, each.shape, each.dtype, at) for (name, each), at in zip(examples.items(), starts, strict=True)
        ]
        self._block = torch.zeros(size, dtype=torch.uint8, device=device)
        self.tensors = {
            name: self._block[at : at + each.nbytes].view(torch.from_numpy(each).dtype).view(each.shape)
            for (name, each), at in zip(examples.items(), starts, strict=True)
        }

    def send(self, arrays: Mapping[str, np.ndarray]) -> None:
        """It does not wait. PyTorch hands a pinned block out again only once the copy from it has finished."""
        pinned = torch.empty(len(self._block), dtype=torch.uint8, pin_memory=True)
        block = pinned.numpy()
        for name, shape, dtype, at in self._places:
            np.ndarray(shape, dtype, block, at)[...] = arrays[name]
        self._block.copy_(pinned, non_blocking=True)
