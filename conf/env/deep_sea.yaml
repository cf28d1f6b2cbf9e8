# bsuite's test of deep exploration (Osband et al., 2020): one of 2^size paths finds the treasure.
name: deep_sea
id: dqn_runner/DeepSea-v0
kwargs: {size: 20, mapping_seed: 42}
tuned:
  total_steps: 60000
  network: {hidden: [50, 50]}
  agent: {batch_size: 128, learning_starts: 128, train_every: 4, target_every: 16, loss: mse}
  c51: {v_min: 0, v_max: 1}
  eval: {every: 5000, episodes: 1}
