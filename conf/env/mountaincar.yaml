name: mountaincar
id: MountainCar-v0
tuned:
  total_steps: 120000
  network: {hidden: [128, 128], rescale: true}
  buffer: {capacity: 30000}
  adam: {lr: 3e-3}
  optimizer: {schedule: {name: linear, steps: 120000, final: 0.05}}
  exploration: {end: 0.05, steps: 20000}
  agent: {gamma: 0.99, batch_size: 128, train_every: 16, updates: 8, target_every: 300}
  c51: {v_min: -100, v_max: 0}
  eval: {every: 5000, episodes: 20}
