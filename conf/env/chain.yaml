# A row of states with a small reward at the near end and a large one at the far end: a test of exploration.
name: chain
id: dqn_runner/Chain-v0
kwargs: {states: 20}
tuned:
  total_steps: 40000
  network: {hidden: [16, 16], layer_norm: true}
  exploration: {end: 0.1, steps: 2800}
  agent: {batch_size: 32, learning_starts: 140, train_every: 2, target_every: 100}
  c51: {v_min: 0, v_max: 100}
  eval: {every: 2000, episodes: 1}
