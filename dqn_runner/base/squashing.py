"""`agent.squash`: learning h(Q) in place of Q."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor

from dqn_runner.base.batch import Transitions
from dqn_runner.errors import caution

Scale = Literal["squashed", "plain", "mixed"]


def squash(x: Tensor, eps: float = 1e-3) -> Tensor:
    """h(x) of Pohlen et al., 2018."""
    return x.sign() * ((x.abs() + 1).sqrt() - 1) + eps * x


def unsquash(x: Tensor, eps: float = 1e-3) -> Tensor:
    """The inverse of h, in a form that does not subtract nearly equal numbers."""
    shifted = x.abs() + 1 + eps
    return x.sign() * ((2 * shifted / ((1 + 4 * eps * shifted).sqrt() + 1)) ** 2 - 1)


def scale_of(target: Callable[[Transitions], Tensor], shape: tuple[int, int], device: torch.device) -> Scale:
    """Whether a subclass's `target` gives h(y) or y. Nothing marks that, so it is shown a step whose y is 2,500.

    h(y) is 52 there, far enough away that a bonus or a scale of the subclass's own leaves no doubt. An answer near
    neither is `mixed`, as from adding a squashed value to a plain reward.
    """
    ones = torch.ones(2, device=device)
    outputs = squash(torch.full((2, *shape), 3000.0, device=device))
    step = Transitions(
        outputs, 0 * ones.long(), 1000 * ones, ones / 2, outputs, outputs, target_outputs=outputs, step=ones[0].long()
    )
    try:
        found = abs(float(target(step).detach().mean()))
    except Exception:  # it needs real observations
        caution(
            f"With agent.squash=true, {target.__qualname__} must return self.squashed(y). That could not be checked."
        )
        return "squashed"
    return "squashed" if found < 360 else "plain" if abs(found - 2500) < 600 else "mixed"
