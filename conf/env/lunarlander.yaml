# Needs the box2d extra.
name: lunarlander
id: LunarLander-v3
tuned:
  total_steps: 200000
  network: {hidden: [128, 128], dueling: true}
  buffer: {capacity: 100000, n_step: 3}
  adam: {lr: 1e-3}
  optimizer: {schedule: {name: linear, steps: 200000, final: 0.05}}
  exploration: {end: 0.05, steps: 20000}
  agent: {gamma: 0.995, batch_size: 128, train_every: 4, updates: 2, target_every: 400, loss: mse}
  c51: {v_min: -200, v_max: 200}
  eval: {every: 10000, episodes: 20}
  when:
    a2c:
      total_steps: 300000
      buffer: {n_step: 16}
      adam: {lr: 2e-3}
      optimizer: {schedule: {name: linear, steps: 300000}}
      agent: {reward_scale: 0.05, entropy: 0.001}
