# Any MinAtar game: env=minatar env.id=MinAtar/Freeway-v0. Needs the minatar extra.
name: minatar
id: MinAtar/Breakout-v0
tuned:
  total_steps: 1500000
  num_envs: 16
  network: {hidden: [128], dueling: true, layer_norm: true}
  buffer: {capacity: 200000, n_step: 3}
  adam: {lr: 1e-3, eps: 1e-5}
  optimizer: {schedule: {name: linear, steps: 1500000, final: 0.05}}
  exploration: {end: 0.02, steps: 200000}
  agent: {batch_size: 64, learning_starts: 5000, train_every: 16, target_every: 2000, double: false, loss: mse}
  c51: {v_min: 0, v_max: 20}
  eval: {every: 250000, episodes: 10}
  checkpoint: {every: 250000}
  when:
    pqn:
      total_steps: 3000000
      num_envs: 64
      buffer: {n_step: 32}
      adam: {lr: 5e-4}
      optimizer: {schedule: {steps: 3000000}}
      exploration: {end: 0.05}  # with less, and no replay, a policy that stops scoring on Freeway does not start again
      agent: {epochs: 2, minibatches: 16}
