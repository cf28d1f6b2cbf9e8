"""The convolutional stacks, by name."""

from torch import Tensor, nn

SCREEN = 36  # the shortest side that three strided layers fit

Layers = list[tuple[int, int, int]]  # channels, kernel, stride


def make_convolutions(name: str, shape: tuple[int, ...], codes: bool) -> nn.Sequential:
    """Stages for images of `(channels, height, width)`. A mission gates the channels after the first stage."""
    channels, side = shape[0], min(shape[1:])
    stages: list[nn.Module] = []
    if name == "impala":
        for width in (16, 32, 32):
            entry = nn.Conv2d(channels, width, 3, padding=1)
            stages.append(nn.Sequential(entry, nn.MaxPool2d(3, 2, padding=1), Residual(width), Residual(width)))
            channels = width
        return nn.Sequential(*stages, nn.ReLU())
    for width, kernel, stride in [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if name == "nature" else _small(side, codes):
        stages.append(nn.Sequential(_he(nn.Conv2d(channels, width, kernel, stride)), nn.ReLU(inplace=True)))
        channels = width
    return nn.Sequential(*stages)


def _he(layer: nn.Conv2d) -> nn.Conv2d:
    """PyTorch's own start shrinks the signal at each layer, until a small moving object is lost among the biases."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _small(side: int, codes: bool) -> Layers:
    if side >= SCREEN:
        return [(16, 8, 4), (32, 4, 2), (32, 3, 2)]
    if side > 16:
        return [(16, 4, 2), (32, 3, 2)]
    if codes:  # a cell means something by itself; the second layer can ask for two gated features in one cell
        return [(16, 1, 1), (8, 1, 1)]
    return [(16, min(side, 3), 1)]


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, images: Tensor) -> Tensor:
        return images + self.branch(images)
