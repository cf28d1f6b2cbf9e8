# Any ViZDoom scenario with discrete buttons: env=vizdoom env.id=VizdoomDefendCenter-v1. Needs the vizdoom extra.
name: vizdoom
id: VizdoomBasic-v1
tuned:
  total_steps: 20000
  env: {clip_rewards: true}
  network: {hidden: [256], dueling: true, layer_norm: true}
  buffer: {capacity: 50000}
  adam: {lr: 5e-4}
  exploration: {steps: 6000}
  agent: {gamma: 0.95, batch_size: 32, train_every: 4, target_every: 250}
  c51: {v_min: -20, v_max: 1}
  eval: {every: 5000, episodes: 20}
