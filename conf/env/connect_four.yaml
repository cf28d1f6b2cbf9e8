name: connect_four
id: classic/connect_four-v3
game: true
action_mask: true
tuned:
  total_steps: 500000
  num_envs: 16
  network: {hidden: [128], dueling: auto, convolutions: {scale: 4}}
  buffer: {capacity: 300000, n_step: auto}
  adam: {lr: 1e-3}
  optimizer: {schedule: {name: cosine, steps: 500000, final: 0.02}}
  exploration: {end: 0.2, steps: 50000}
  agent: {gamma: 0.9, batch_size: 128, train_every: 16, target_every: 2000, loss: mse}
  c51: {v_min: -1, v_max: 1}
  eval: {every: 100000, episodes: 200, opening: 4}
  checkpoint: {every: 250000}
