"""What heads and auxiliary models are built from."""

import torch
from torch import Tensor, nn


def renormalized(latent: Tensor) -> Tensor:
    """Each row scaled to run from 0 to 1."""
    low, high = latent.amin(dim=1, keepdim=True), latent.amax(dim=1, keepdim=True)
    return (latent - low) / (high - low + 1e-5)


class Streams(nn.Module):
    """For `network.dueling_streams`: `rows` × `width` outputs, of which the last row has a hidden layer of its own."""

    def __init__(self, features: int, hidden: int, rows: int, width: int = 1) -> None:
        super().__init__()
        self.advantage, self.value = (
            nn.Sequential(nn.Linear(features, hidden), nn.ReLU(True), nn.Linear(hidden, count * width))
            for count in (rows - 1, 1)
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([self.advantage(features), self.value(features)], dim=-1)
