"""Advantage actor-critic (Mnih et al., 2016). The head has a logit for each action, and then the state's value."""

from torch import Tensor

from dqn_runner.base.agent import Agent, Loss
from dqn_runner.base.batch import Transitions
from dqn_runner.base.losses import masked
from dqn_runner.config.schema import NonNegative, Positive


class A2C(Agent):
    class Settings(Agent.Settings):
        entropy: NonNegative = 0.01
        value_weight: NonNegative = 0.5
        reward_scale: Positive = 1.0

    config: Settings
    capturable = True
    adjustable_keys = ("entropy", "value_weight")
    unused_keys = ("loss",)
    on_policy = True

    def head_shape(self, num_actions: int) -> tuple[int, int]:
        return num_actions + 1, 1

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs[:, :-1, 0]

    def loss(self, batch: Transitions) -> Loss:
        """L = −log π(a|s)·sg(G − V) + c_v·(sg(G) − V)² − c_e·H(π)"""
        config = self.config
        target = config.reward_scale * batch.returns + batch.discounts * batch.next_outputs[:, -1, 0]
        advantage = target - batch.outputs[:, -1, 0]
        log_policy = masked(self.q_values(batch.outputs), batch.mask).log_softmax(dim=1).clamp(min=-1e4)
        entropy = -(log_policy.exp() * log_policy).sum(dim=1)
        policy_loss = -log_policy.gather(1, batch.actions[:, None])[:, 0] * advantage.detach()
        return policy_loss + config.value_weight * advantage.square() - config.entropy * entropy, advantage.detach()
