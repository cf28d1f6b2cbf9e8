"""`buffer.device`: a copy of the replay's frames on the GPU, so that a batch travels as the rows that were drawn.

The host keeps its own, for checkpoints and hindsight, and goes on drawing the rows. So no option depends on the device.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from dqn_runner.base.stream import to_device
from dqn_runner.envs.spec import Field
from dqn_runner.errors import InputError
from dqn_runner.replay.store import Store

SHARE = 0.8  # of the GPU's free memory, less the reserve, that `auto` may take
RESERVE_BYTES = 1 << 30  # for the updates and their graphs
_PIECE_BYTES = 64 << 20


class DeviceFrames:
    def __init__(self, store: Store, fields: Sequence[Field], device: torch.device) -> None:
        self._store, self._device, rows = store, device, store.num_envs * store.size
        self._frames = {
            field.name: torch.zeros(rows, *field.shape, dtype=getattr(torch, field.dtype), device=device)
            for field in fields
        }
        self.names = frozenset(self._frames)
        self._piece = max(1, _PIECE_BYTES // max(field.nbytes for field in fields))
        self.forget()

    def forget(self) -> None:
        """Call it when the store has been restored."""
        self._copied = np.zeros_like(self._store.written)

    def catch_up(self) -> None:
        """Queue a copy of the frames that are new."""
        store = self._store
        new = store.rows_between(np.maximum(self._copied, store.written - store.size), store.written)
        self._copied = store.written.copy()
        for start in range(0, len(new), self._piece):
            places = to_device(rows := new[start : start + self._piece], self._device)
            for name, frames in self._frames.items():
                frames.index_copy_(0, places, to_device(store.frames[name].take(rows), self._device))

    def gather(self, obs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """With frames in place of the rows that a store gave for `names`."""
        return {name: self._frames[name][x] if name in self._frames else x for name, x in obs.items()}


def place_frames(setting: str, store: Store, rewritten: str | None, device: torch.device) -> DeviceFrames | None:
    """None if they are read from the host. The field that hindsight has `rewritten` always is."""
    if setting == "cuda" and device.type != "cuda":
        raise InputError(
            f"buffer.device=cuda, but the run's device is {device}. Set buffer.device=auto, or device=cuda."
        )
    if setting == "cpu" or device.type != "cuda":
        return None
    fields = [field for field in store.spec.fields if field.name != rewritten]
    if not fields:
        return None
    needed = store.num_envs * store.size * sum(field.nbytes for field in fields)
    # Blocks that an earlier run in this process has let go of are free too.
    free = torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    if setting == "cuda" or needed <= SHARE * (free - RESERVE_BYTES):
        try:
            return DeviceFrames(store, fields, device)
        except torch.OutOfMemoryError:  # under `auto`, another job has come first
            pass
    if setting == "cuda":
        raise InputError(
            f"buffer.device=cuda, but the replay's frames need {needed / 1e9:,.1f} GB, and the GPU has "
            f"{free / 1e9:.1f} GB free. Set buffer.device=auto, or lower buffer.capacity."
        )
    return None
