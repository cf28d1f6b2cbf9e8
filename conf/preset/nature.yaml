# @package _global_
# The recipe of Mnih et al., 2015. On Atari screens, network=auto is their network.
defaults:
  - override /optimizer: rmsprop
  - override /exploration: piecewise

preset:
  name: nature
  tuned:
    num_envs: 1
    env: {sticky: 0.0}
    network: {hidden: [512], dueling: false, layer_norm: auto, normalize: false, scale_values: false}
    buffer: {capacity: 1000000}
    optimizer: {schedule: {name: constant}}
    rmsprop: {lr: 2.5e-4, eps: 3.125e-3}
    exploration: {start: 1.0, end: 0.1, steps: 1000000}
    agent:
      gamma: 0.99
      batch_size: 32
      learning_starts: 50000
      train_every: 4
      updates: 1
      target_every: 10000
      target_tau: 1.0
      double: false
      loss: huber
      max_grad_norm: 0
    eval: {epsilon: 0.05}
