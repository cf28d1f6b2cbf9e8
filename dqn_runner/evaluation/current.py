"""The policy of a run in training, as it is evaluated and saved."""

from collections.abc import Mapping
from typing import Any

import torch

from dqn_runner.learning.device import with_threads
from dqn_runner.learning.loop import Trainer

SAMPLES, SHORTEST = 8, 64  # in the span of the average; steps between two


class CurrentPolicy:
    """The trainer's network or, with `eval.average`, a running mean of its parameters over that share of the steps.

    Each update shakes the weights, enough to flip a close choice. Their mean is steadier.
    """

    def __init__(self, trainer: Trainer, share: float, state: Mapping[str, Any] | None) -> None:
        self.trainer, self._share = trainer, share
        self._taken: int = state["taken"] if state else 0  # the step of the last sample
        device, saved = trainer.network.device, state["mean"] if state and share else {}
        self._mean = {name: tensor.to(device) for name, tensor in saved.items()}

    @property
    def due(self) -> int:
        """The step at which `follow` has something to do."""
        following = self._taken + max(SHORTEST, self._share * self._taken / SAMPLES)
        return int(max(following, SHORTEST / max(self._share, 1e-18)))

    def follow(self) -> None:
        if self.trainer.step >= self.due:
            self._mean, self._taken = self._blended(), self.trainer.step

    def _blended(self) -> dict[str, torch.Tensor]:
        step, parameters = self.trainer.step, self.trainer.network.named_parameters(remove_duplicate=False)
        weight = min(1, (step - self._taken) / (self._share * step))
        trained = {name: parameter.data for name, parameter in parameters if parameter.requires_grad}
        with with_threads(1):  # others would go on spinning, on cores that the envs need
            return {name: self._mean.get(name, new).lerp(new, weight) for name, new in trained.items()}

    def pack(self) -> dict[str, Any]:
        """What a policy file holds."""
        trainer = self.trainer
        weights = trainer.network.state_dict() | (self._blended() if self._mean else {})
        return {
            "step": trainer.step,
            "spec": trainer.spec.to_dict(),
            "weights": {name: tensor.cpu().clone() for name, tensor in weights.items()},
            "wrappers": trainer.wrapper_states(),
        }

    def state_dict(self) -> dict[str, Any]:
        return {"taken": self._taken, "mean": self._mean}
