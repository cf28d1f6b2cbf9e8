"""The parts of a user's module that are meant to stay as they are."""

from collections.abc import Iterator

from torch import nn


def frozen_parts(module: nn.Module) -> Iterator[nn.Module]:
    """Those that it holds in eval mode, with weights or statistics of which none can train. Ask before any switch."""
    parameters = list(module.parameters())
    has_state = bool(parameters or list(module.buffers()))
    if has_state and not module.training and not any(each.requires_grad for each in parameters):
        yield module
    else:
        for child in module.children():
            yield from frozen_parts(child)
