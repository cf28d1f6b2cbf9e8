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
    x = stacks.flatten(0, -5).flatten(1, 2)
    rows, columns, gains = draw(x, stream)
    x = x.gather(2, rows[:, None, :, None].expand_as(x)).gather(3, columns[:, None, None].expand_as(x))
    return (x * gains[:, None, None, None]).view(stacks.shape)


def draw(images: Tensor, stream: Stream) -> tuple[Tensor, Tensor, Tensor]:
    """For each of `(batch, channels, height, width)`, the rows and the columns to read, and the gain."""
    places, device = [], images.device
    for side, uniform in zip(images.shape[2:], stream.uniform(2, len(images), 1, device=device), strict=True):
        most = max(1, round(side / PIXELS_PER_SHIFT))
        places.append((torch.arange(side, device=device) + (uniform * (2 * most + 1)).long() - most).clamp(0, side - 1))
    return places[0], places[1], 1 + INTENSITY * stream.normal(len(images), device=device).clamp(-2, 2)
