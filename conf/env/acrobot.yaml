name: acrobot
id: Acrobot-v1
tuned:
  total_steps: 100000
  network: {hidden: [128, 128], rescale: true}
  buffer: {capacity: 50000}
  adam: {lr: 1e-3}
  optimizer: {schedule: {name: linear, steps: 100000, final: 0.05}}
  exploration: {end: 0.05, steps: 12000}
  agent: {batch_size: 128, train_every: 4, updates: 2, target_every: 250}
  c51: {v_min: -100, v_max: 0}
  eval: {every: 5000, episodes: 20}
