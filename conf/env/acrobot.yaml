name: acrobot
id: Acrobot-v1
tuned:
  total_steps: 100000
  network: {hidden: [128, 128], dueling: true}
  buffer: {capacity: 50000}
  adam: {lr: 1e-3}
  optimizer: {schedule: {name: linear, steps: 100000, final: 0.05}}
  exploration: {end: 0.05, steps: 12000}
  agent: {batch_size: 128, train_every: 4, updates: 2, target_every: 100, double: false, loss: mse}
  c51: {v_min: -100, v_max: 0}
  eval: {every: 5000, episodes: 20}
  when:
    iqn: {iqn: {samples: 8}, buffer: {n_step: 1}, agent: {batch_size: 64}}
    munchausen: {agent: {updates: 1}}
    pqn:
      total_steps: 150000
      optimizer: {schedule: {steps: 150000}}
      exploration: {steps: 60000}  # with no replay, it must reach the goal often while it still explores
    a2c:
      total_steps: 300000
      buffer: {n_step: 16}
      adam: {lr: 2e-3}
      optimizer: {schedule: {name: linear, steps: 300000}}
      agent: {reward_scale: 0.05, entropy: 0.001}
