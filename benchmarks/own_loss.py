"""A user's own loss in ordinary PyTorch: the penalty of conservative Q-learning (Kumar et al., 2020)."""

from dqn_runner.extend import DQN


class Conservative(DQN):
    def loss(self, batch):
        loss, error = super().loss(batch)
        q = self.q_values(batch.outputs)
        gap = q.logsumexp(1) - q.gather(1, batch.actions[:, None])[:, 0]
        return loss + 0.1 * gap, error, {"gap": gap.mean()}
