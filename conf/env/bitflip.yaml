# Flip bits to match a goal. It needs buffer=her: by chance, the goal is almost never reached.
name: bitflip
id: dqn_runner/BitFlip-v0
kwargs: {bits: 15}
tuned:
  total_steps: 30000
  network: {hidden: [256], dueling: true, layer_norm: true, normalize: true}
  exploration: {end: 0.1, steps: 5000}
  agent: {gamma: 0.9, batch_size: 128, train_every: 8, target_every: 200, loss: mse}
  c51: {v_min: -10, v_max: 0}
  eval: {every: 5000, episodes: 100}
