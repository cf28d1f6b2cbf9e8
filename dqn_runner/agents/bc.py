"""Behaviour cloning: the action that the logs most often took in such a state. Its outputs are logits."""

from torch import Tensor

from dqn_runner.base.agent import Agent, Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked
from dqn_runner.config.schema import Config, NonNegative
from dqn_runner.errors import InputError


class BC(Agent):
    class Settings(Agent.Settings):
        beta: NonNegative = 0.0

    config: Settings
    capturable = True
    adjustable_keys = ("beta",)
    unused_keys = ("loss",)
    uses_target_network = False

    def check_config(self, config: Config) -> None:
        if not config.data.path:
            raise InputError("agent=bc copies the actions in data, and would only copy itself here. Give data.path.")

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions, 1

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs[..., 0]

    def loss(self, batch: Transitions) -> Loss:
        losses = imitation(batch.outputs[..., 0], batch.actions, batch.mask, self.config.beta)
        return losses, losses.detach()


def imitation(logits: Tensor, actions: Tensor, mask: Tensor | None, beta: float) -> Tensor:
    """−ln p(a|s) + β·mean_b (ln p(b|s))², as in d3rlpy."""
    log_policy = masked(logits, mask).log_softmax(dim=1)
    log_policy = log_policy if mask is None else log_policy.where(mask, 0)
    return beta * log_policy.square().mean(dim=1) - log_policy.gather(1, actions[:, None])[:, 0]
