# PQN (Gallici et al., 2024). It has no replay and no target network: it trains on the last buffer.n_step steps of every env.
name: pqn
lam: ${tuned:0.65}        # 0 is one-step Q-learning; 1 sums rewards to the end of the rollout
epochs: ${tuned:4}        # passes over a rollout
minibatches: ${tuned:4}   # gradient steps in each pass
squash: ${tuned:false}    # as for agent=dqn
tuned:
  num_envs: 16
  network: {layer_norm: true}
  exploration: {auto_steps: 20000}  # it makes fewer updates
  buffer: {n_step: 32}
  agent: {loss: mse}
