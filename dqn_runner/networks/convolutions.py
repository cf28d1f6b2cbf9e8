"""The convolutional stacks, by name."""

from torch import Tensor, nn

SCREEN = 36  # the shortest side that three strided layers fit

Layers = list[tuple[int, int, int]]  # channels, kernel, stride


def make_convolutions(name: str, shape: tuple[int, ...], codes: bool, gated: bool, layer_norm: bool) -> nn.Sequential:
    """Stages for images of `(channels, height, width)`. A mission gates the channels after the first stage."""
    channels, side = shape[0], min(shape[1:])
    stages: list[nn.Module] = []
    if name == "impala":
        for width in (16, 32, 32):
            entry = nn.Conv2d(channels, width, 3, padding=1)
            stages.append(nn.Sequential(entry, nn.MaxPool2d(3, 2, padding=1), Residual(width), Residual(width)))
            channels = width
        return nn.Sequential(*stages, nn.ReLU())
    if codes and gated and name == "small_cnn":
        # The mission gates the attributes themselves, and too few channels follow to give each kind of object its own.
        # What is learned about "red" and about "key" then carries over to a red key.
        return nn.Sequential(nn.Identity(), nn.Sequential(_he(nn.Conv2d(channels, 6, 1)), nn.ReLU(inplace=True)))
    for width, kernel, stride in [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if name == "nature" else _small(side, codes):
        norm = [ChannelNorm(width)] if layer_norm and side >= SCREEN else []
        stages.append(nn.Sequential(_he(nn.Conv2d(channels, width, kernel, stride)), *norm, nn.ReLU(inplace=True)))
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
    if codes:  # a cell means something by itself
        return [(16, 1, 1)]
    return [(16, min(side, 3), 1)]


class ChannelNorm(nn.LayerNorm):
    """Layer norm over the channels at each position, which lifts a faint ball to the scale of a wall of bricks."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, images: Tensor) -> Tensor:
        return images + self.branch(images)


def margin(stages: nn.Sequential, side: int) -> int:
    """How many rows to add to an image, so that no stride stops short of its last one."""
    layers = [layer for layer in stages.modules() if isinstance(layer, nn.Conv2d) and layer.stride[0] > 1]
    wanted = side
    for layer in layers:
        wanted = -(-(wanted - layer.kernel_size[0]) // layer.stride[0]) + 1
    for layer in reversed(layers):
        wanted = (wanted - 1) * layer.stride[0] + layer.kernel_size[0]
    return wanted - side
