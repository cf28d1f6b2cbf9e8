# Any MinAtar game: env=minatar env.id=MinAtar/Freeway-v0. Needs the minatar extra.
name: minatar
id: MinAtar/Breakout-v0
tuned:
  total_steps: 500000
  num_envs: 16
  network: {hidden: [128], dueling: true}
  buffer: {n_step: 3}
  adam: {lr: 1e-3, eps: 1e-5}
  optimizer: {schedule: {name: linear, steps: 500000, final: 0.1}}
  exploration: {end: 0.05, steps: 100000}
  agent: {batch_size: 64, learning_starts: 5000, train_every: 16, target_every: 1000, double: false}
  c51: {v_min: 0, v_max: 20}
  eval: {every: 50000, episodes: 30}
  checkpoint: {every: 100000}
