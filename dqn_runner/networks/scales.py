"""Between the numbers that a network works with, of a size near 1, and an env's own, of any size.

Values and observations share one curve: a line up to a knee, and a logarithm beyond it. So ordinary numbers keep their
distances, and an outlier stays distinct from its neighbours without dwarfing the rest.
"""

from typing import Any

import torch
from torch import Tensor, nn

NO_KNEE = 1e30
KNEE = 5.0  # of values: the nearest that one comes to the centre, in units


def compress(x: Tensor, knee: Any, tail: Any) -> Tensor:
    """x within ±knee, and beyond it a logarithm that starts with the same slope."""
    line = x.clamp(-knee, knee)
    return line + x.sign() * tail * ((x - line).abs() / tail).clamp(max=1e38).log1p()


def expand(z: Tensor, low: Any, high: Any, reach: Any = NO_KNEE) -> tuple[Tensor, Tensor]:
    """The inverse of `compress`, and its slope. Each side has its own knee, and a tail of that length.

    Beyond `reach` it is a line again, so a wild output, as at a glitch of a sensor, cannot overflow.
    """
    line, knee = z.clamp(low, high), torch.where(z > 0, high, low)
    depth = (z - line) / knee
    curved = depth.minimum((reach / knee.abs()).clamp(min=1).log())
    return line * (slope := curved.exp()) * (1 + (depth - curved)), slope


class ValueScale(nn.Module):
    """`network.scale_values`: Q = centre + unit·expand(z).

    A loss sees Q, in the env's units. On the way back, its gradient is measured in the slope dQ/dz: a squared error
    reaches z as (Q − y)/slope. That factor does not depend on the target y, so Q still settles at y's mean, and an
    error of one part in ten counts the same in a huge value as in an ordinary one.
    """

    numbers: Tensor  # the centre, the unit, and in units the lower knee, the upper knee and the reach
    is_set: Tensor

    def __init__(self, degrees: tuple[int, ...]) -> None:
        """`degrees` are the agent's `loss_degrees`."""
        super().__init__()
        self.degrees = degrees
        self.register_buffer("numbers", torch.tensor([0.0, 1.0, -KNEE, NO_KNEE, KNEE]))
        self.register_buffer("is_set", torch.zeros(1, dtype=torch.bool))

    def forward(self, outputs: Tensor) -> Tensor:
        if len(self.degrees) == 1:
            return self._values(outputs, self.degrees[0])
        blocks = zip(outputs.chunk(len(self.degrees), dim=-1), self.degrees, strict=True)
        return torch.cat([self._values(block, degree) if degree else block for block, degree in blocks], dim=-1)

    def _values(self, z: Tensor, degree: int) -> Tensor:
        (centre, unit, *curve), fixed = self.numbers.unbind(), z.detach()
        expanded, slope = expand(fixed, *curve)
        values = torch.addcmul(centre, expanded, unit)
        if not z.requires_grad:
            return values
        return values + ((z - fixed) / (unit * slope) if degree == 2 else z - fixed)


class Support(nn.Module):
    """The atoms of a return distribution that finds its own. A network's copies share them."""

    atoms: Tensor
    ends: Tensor  # the lowest and the highest return that the steps seen allow

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("atoms", torch.linspace(-1, 1, count))
        self.register_buffer("ends", torch.tensor([torch.inf, -torch.inf]))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Support":
        return self
