# Any Gymnasium env: env=gym env.id=Taxi-v4, or env.id=my_module:Maze-v0 for your own.
name: gym
id: ???
tuned:
  network: {hidden: [128, 128], layer_norm: true, dueling: auto, normalize: auto, scale_values: auto, text: ngrams}
  buffer: {n_step: auto}
  adam: {lr: 2.5e-3}
  optimizer: {schedule: {name: cosine, steps: 100000, final: 0.04}}
  exploration: {end: 0.005, steps: auto}
  agent: {batch_size: 64, train_every: 2, target_every: 250, loss: mse, max_grad_norm: auto}
  eval: {average: 0.03}
  when:
    minigrid: {agent: {gamma: 0.95}}  # one reward, at the end: at 0.99 a wasted step costs less than the values' noise
    her: {network: {text: gru}}
    learned_her: {network: {text: gru}}
    nature: {network: {hidden: [512]}, buffer: {n_step: 1}, adam: {lr: 1e-3}}  # the network, or the preset
    small_cnn: {network: {hidden: [256]}, adam: {lr: 1e-3}}
    impala: {network: {hidden: [256]}, adam: {lr: 1e-3}}
    nstep: {buffer: {n_step: 3}}
