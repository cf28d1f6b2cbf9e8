# A row of states with a small reward at the near end and a large one at the far end: a test of exploration.
name: chain
id: dqn_runner/Chain-v0
kwargs: {states: 20}
tuned:
  total_steps: 20000
  network: {hidden: [16, 16]}
  adam: {lr: 2e-4}  # any more, and the jitter of the values, larger than the near end's reward, explores by itself
  exploration: {end: 0.1, steps: 2800}
  agent: {gamma: 0.9, batch_size: 32, learning_starts: 140, train_every: 2, target_every: 20}
  c51: {v_min: 0, v_max: 10}
  eval: {every: 2000, episodes: 1}
