name: connect_four
id: classic/connect_four-v3
game: true
action_mask: true
tuned:
  total_steps: 1200000
  num_envs: 16
  network: {hidden: [128], layer_norm: true, dueling: auto, convolutions: {layers: [[128, 4, 1], [32, 1, 1]]}}
  buffer: {capacity: 500000}
  adam: {lr: 2e-3}
  optimizer: {schedule: {name: cosine, steps: 1200000, final: 0.02}}
  exploration: {end: 0.05, steps: 50000, temperature: 0.12}
  agent: {gamma: 0.95, batch_size: 128, train_every: 16, target_every: 1000, loss: mse, double: false}
  c51: {v_min: -1, v_max: 1}
  eval: {every: 100000, episodes: 200, opening: 4}
  checkpoint: {every: 250000}
