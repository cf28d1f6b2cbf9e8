"""Refusing a network that cannot fit, before any of it is allocated."""

from torch import nn

from dqn_runner.config import limits
from dqn_runner.errors import InputError
from dqn_runner.networks.layers import Linear
from dqn_runner.system.resources import available_bytes

_BYTES = 4 * 6  # a weight, its target's, its gradient twice over, and the optimizer's two moments
_SURELY_FITS = 1_000_000


class Budget:
    def __init__(self) -> None:
        self._parameters, self._free = 0, 0

    def spend(self, parameters: int) -> None:
        self._parameters += parameters
        if self._parameters > _SURELY_FITS:
            self._free = self._free or available_bytes()
            if self._parameters > (most := min(limits.PARAMETERS, self._free // _BYTES)):
                raise InputError(
                    f"The network needs over {self._parameters:,} parameters, and the limit here is {most:,}. Lower "
                    "network.hidden, network.core_size, env.frame_stack or the size of the agent's head."
                )

    def watching(self, linear: Linear) -> Linear:
        def make(inputs: int, outputs: int) -> nn.Linear:
            self.spend(inputs * outputs)
            return linear(inputs, outputs)

        return make
