"""What losses are built from."""

import torch
from torch import Tensor
from torch.nn import functional


def masked(values: Tensor, mask: Tensor | None) -> Tensor:
    """Values of `(batch, actions, ...)` in which forbidden actions can never win."""
    if mask is None:
        return values
    return values.masked_fill(~mask.view(*mask.shape, *[1] * (values.ndim - 2)), torch.finfo(values.dtype).min)


def pick(outputs: Tensor, actions: Tensor) -> Tensor:
    """The `(batch, width)` outputs of one action in each row."""
    places, width = actions.view(-1, 1, 1), outputs.shape[2]
    return outputs.gather(1, places if width == 1 else places.expand(-1, 1, width)).squeeze(1)


def quantile_huber(quantiles: Tensor, levels: Tensor, targets: Tensor, kappa: float) -> Tensor:
    """Σ_i mean_j |τ_i − 1[u_ij < 0]|·Huber(u_ij)/κ, with u_ij = T_j − Z_i.

    `quantiles` is `(batch, N)`, their `levels` τ that or `(N,)`, and `targets` `(batch, N′)`.
    """
    u = targets[:, None, :] - quantiles[:, :, None]
    huber = functional.smooth_l1_loss(u, torch.zeros_like(u), reduction="none", beta=kappa)
    return ((levels[..., None] - (u < 0).float()).abs() * huber).sum(dim=(1, 2)) / targets.shape[1]
