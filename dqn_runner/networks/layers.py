"""Dense layers, plain or noisy."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dqn_runner.base.stream import Stream

Linear = Callable[[int, int], nn.Linear]


class NoisyLinear(nn.Linear):
    """w = μ + σ·f(ε_out)f(ε_in)ᵀ with f(x) = sign(x)√|x|: fresh noise for each pass, and none in evaluation."""

    def __init__(self, inputs: int, outputs: int, sigma: float, stream: Stream) -> None:
        super().__init__(inputs, outputs)
        self.stream = stream
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma / inputs**0.5))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma / inputs**0.5))

    def forward(self, input: Tensor) -> Tensor:
        mean = super().forward(input)
        if not self.training:
            return mean
        noise = self.stream.normal(self.in_features + self.out_features, device=input.device)
        noise_in, noise_out = noise.abs().sqrt_().copysign_(noise).split([self.in_features, self.out_features])
        # The noise has rank one, so it can scale the input and the output in place of the whole matrix.
        return mean + functional.linear(input * noise_in, self.weight_sigma, self.bias_sigma) * noise_out


def dense_stack(inputs: int, hidden: Sequence[int], linear: Linear, layer_norm: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for size in hidden:
        layers += [linear(inputs, size), *([nn.LayerNorm(size)] if layer_norm else []), nn.ReLU(inplace=True)]
        inputs = size
    return nn.Sequential(*layers)
