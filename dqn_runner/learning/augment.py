"""`agent.augment=shift`: DrQ's random shifts and intensity (Kostrikov et al., 2021)."""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from dqn_runner.base.stream import Stream

PIXELS_PER_SHIFT = 21  # 4 on a screen of 84, and at least 1
INTENSITY = 0.05


def augmented(obs: Mapping[str, Tensor], images: Collection[str], stream: Stream) -> dict[str, Tensor]:
    return {name: shifted(x, stream) if name in images else x for name, x in obs.items()}


def shifted(stacks: Tensor, stream: Stream) -> Tensor:
    """Stored frames of `(…, stack, channels, height, width)` as floats, with one draw for each stack.

    It is a crop at a random place, from the picture with its edges repeated.
    """
    x, device = stacks.flatten(0, -5).flatten(1, 2), stacks.device
    for axis, uniform in zip((2, 3), stream.uniform(2, len(x), 1, device=device), strict=True):
        side = x.shape[axis]
        most = max(1, round(side / PIXELS_PER_SHIFT))
        places = (torch.arange(side, device=device) + (uniform * (2 * most + 1)).long() - most).clamp(0, side - 1)
        x = x.gather(axis, places[:, None].unsqueeze(5 - axis).expand_as(x))
    gain = 1 + INTENSITY * stream.normal(len(x), 1, 1, 1, device=device).clamp(-2, 2)
    return (x * gain).view(stacks.shape)
