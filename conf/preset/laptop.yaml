# @package _global_
# Atari on two cores. The small network memorises a small replay, so it gets a large one and reads each step seldom.
defaults:
  - override /network: small_cnn
  - override /buffer: [prioritized, nstep, compressed]

preset:
  name: laptop
  tuned:
    total_steps: 800000
    num_envs: 32
    env: {sticky: 0.0}
    network: {hidden: [256], dueling: true, layer_norm: true}
    buffer: {capacity: 1000000, n_step: 5, priority: {alpha: 0.5, beta: 0.4, beta_steps: 0}}
    adam: {lr: 3e-4, eps: 1e-5}
    optimizer: {schedule: {name: linear, hold: 450000, steps: 350000, final: 0.1}}
    exploration: {end: 0.01, steps: 60000}
    agent: {batch_size: 64, learning_starts: 5000, train_every: 16, target_every: 1000, double: false}
    eval: {every: 400000, episodes: 10}
    checkpoint: {every: 50000}
