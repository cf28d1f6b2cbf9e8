# Any ViZDoom scenario with discrete buttons: env=vizdoom env.id=VizdoomDefendCenter-v1. Needs the vizdoom extra.
name: vizdoom
id: VizdoomBasic-v1
kwargs: {height: 30, width: 40}
tuned:
  total_steps: 15000
  env: {clip_rewards: true}
  network: {hidden: [128], dueling: true, layer_norm: true}
  buffer: {capacity: 50000, n_step: 3}
  adam: {lr: 5e-4}
  exploration: {steps: 6000}
  agent: {gamma: 0.95, batch_size: 32, train_every: 4, target_every: 250, double: false}
  c51: {v_min: -20, v_max: 1}
  eval: {every: 2500, episodes: 10}
