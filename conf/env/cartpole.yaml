name: cartpole
id: CartPole-v1
tuned:
  total_steps: 60000
  network: {hidden: [128, 128]}
  adam: {lr: 2e-3}
  optimizer: {schedule: {name: linear, steps: 60000, final: 0.05}}
  exploration: {end: 0.04, steps: 8000}
  agent: {train_every: 128, updates: 64, target_every: 128, loss: mse}
  c51: {v_min: 0, v_max: 100}
  eval: {every: 2500}
  when:
    iqn: {agent: {updates: 32, double: false}}
    munchausen: {agent: {updates: 32}, munchausen: {temperature: 0.3}}  # Q-values near 100 want a warmer policy
    a2c:
      total_steps: 300000
      buffer: {n_step: 16}
      adam: {lr: 2e-3}
      optimizer: {schedule: {name: linear, steps: 300000}}
      agent: {reward_scale: 0.05, entropy: 0.001}
