"""`optimizer._target_`: any of PyTorch's optimizers, or one written like them."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from dqn_runner.config.schema import MaxNorm, OptimizerConfig
from dqn_runner.errors import OwnClassFailed, brief
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.networks.weights import Weights
from dqn_runner.system.plain import plain_copy
from dqn_runner.system.targets import class_name


class OwnOptimizer(Optimizer):
    """It sees each parameter in its own shape. The clipping and the schedule of `lr` stay ours."""

    def __init__(
        self, config: OptimizerConfig, max_norm: MaxNorm, weights: Weights, gradient: Tensor, make: Callable[..., Any]
    ) -> None:
        super().__init__(config, max_norm, weights.flat, gradient)
        self.slots, self._weights, self._gradients, self._make = {}, weights, weights.views(gradient), make
        self.reset()

    def reset(self) -> None:
        self._own: torch.optim.Optimizer = self._make(self._weights.parameters)

    def step(self, step: int) -> Any:
        self.updates += 1
        norm = self.clip_gradient()
        for parameter, gradient in zip(self._weights.parameters, self._gradients, strict=True):
            parameter.grad = gradient
        for group in self._own.param_groups:
            group["lr"] = self.learning_rate(step)
        try:
            self._own.step()
        except Exception as error:
            raise OwnClassFailed(f"{class_name(self._own)}.step raised {brief(error)}") from error
        self._weights.reclaim()
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "own": plain_copy(self._own.state_dict(), self._own)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The settings that the config gives stand, as a resume may have changed them."""
        super().load_state_dict(state)
        typed = {key: value for key, value in self._own.defaults.items() if key in self.config.model_fields_set}
        self._own.load_state_dict(
            state["own"] | {"param_groups": [each | typed for each in state["own"]["param_groups"]]}
        )
