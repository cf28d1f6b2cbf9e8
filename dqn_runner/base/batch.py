"""What a loss sees."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from torch import Tensor

Inputs = Tensor | dict[str, Tensor]
"""Observations as an encoder gets them: floats, with pixels in [0, 1] and categories one-hot. Several go by name."""


class Window(NamedTuple):
    """The K steps from each sampled one on, for an agent whose `lookahead` is K."""

    obs: Inputs  # (batch, K + 1, …), from the step's own on. An episode's last one is repeated
    actions: Tensor  # (batch, K), like the next two
    rewards: Tensor
    valid: Tensor  # whether step k was played in this episode. Where not, its action and its reward are 0


class Transitions:
    """A batch of steps. It looks the same whether they came from sequences, hindsight or n-step windows.

    Outputs are `(steps, *head_shape)`. In a run, a field is computed when it is first read, so one that a loss never
    reads costs nothing.
    """

    outputs: Tensor  # the online network's, at the step; the only ones with a gradient
    actions: Tensor
    returns: Tensor  # Σ γ^k r
    discounts: Tensor  # γ^m, or 0 after a true end. In a game, it is negative if the opponent moves next
    next_outputs: Tensor  # the target network's, m steps on
    next_choice: Tensor  # those that choose the next action: the online network's with `double`, else the same
    mask: Tensor | None  # the actions allowed at the step
    next_mask: Tensor | None

    target_outputs: Tensor  # the target network's, at the step itself
    obs: Inputs
    next_obs: Inputs
    online_network: Callable[[Inputs], Tensor]  # with a gradient
    target_network: Callable[[Inputs], Tensor]
    online_features: Callable[[Inputs], Tensor]  # what the head gets, with a gradient
    target_features: Callable[[Inputs], Tensor]
    latent: Tensor  # what the online encoder gives at the step, with a gradient
    target_latent: Callable[[Inputs], Tensor]
    online_projection: Callable[[Tensor], Tensor]  # the first dense layer on a latent, with no noise and no ReLU
    target_projection: Callable[[Tensor], Tensor]
    step: Tensor  # env steps so far
    window: Window
    extras: Mapping[str, Tensor]  # what was stored with each step

    def __init__(
        self,
        outputs: Tensor,
        actions: Tensor,
        returns: Tensor,
        discounts: Tensor,
        next_outputs: Tensor,
        next_choice: Tensor,
        mask: Tensor | None = None,
        next_mask: Tensor | None = None,
        **others: Any,
    ) -> None:
        """For a test, give any of the other fields by name."""
        values = outputs, actions, returns, discounts, next_outputs, next_choice, mask, next_mask
        _check_names(others)
        for name, value in (*zip(Transitions.__annotations__, values, strict=False), *others.items()):
            setattr(self, name, value)

    def _replace(self, **changes: Any) -> "Transitions":
        """A batch with these fields changed. The others stay, but for a `next_choice` that is `next_outputs`."""
        _check_names(changes)
        if "next_outputs" in changes and not self._has_own_choice():
            changes = {"next_choice": changes["next_outputs"], **changes}
        return _Changed(self, changes)

    def _has_own_choice(self) -> bool:
        return self.next_choice is not self.next_outputs


class _Changed(Transitions):
    def __init__(self, original: Transitions, changes: dict[str, Any]) -> None:
        self._original, self._changes = original, changes
        for name, value in changes.items():
            setattr(self, name, value)

    def _has_own_choice(self) -> bool:
        return super()._has_own_choice() if "next_choice" in self._changes else self._original._has_own_choice()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_original"), name)


def _check_names(fields: dict[str, Any]) -> None:
    for name in fields:
        if name not in Transitions.__annotations__:
            raise ValueError(f"a batch has no field '{name}'")
