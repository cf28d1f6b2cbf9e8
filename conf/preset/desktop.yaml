# @package _global_
# Atari on one GPU and 8 to 16 cores: the Nature network, many envs and large batches.
defaults:
  - override /network: nature
  - override /buffer: [prioritized, nstep]

preset:
  name: desktop
  tuned:
    total_steps: 2000000
    num_envs: 128
    env: {sticky: 0.0}
    network: {hidden: [512], dueling: true, layer_norm: true}
    buffer: {capacity: 1000000, n_step: 5, priority: {alpha: 0.5, beta: 0.4, beta_steps: 0}}
    adam: {lr: 3e-4, eps: 1e-5}
    optimizer: {schedule: {name: linear, hold: 450000, steps: 350000, final: 0.1}}
    exploration: {end: 0.01, steps: 60000}
    agent: {batch_size: 256, learning_starts: 5000, train_every: 32, target_every: 1000, double: false}
    eval: {every: 500000, episodes: 16}
    checkpoint: {every: 500000}
    when:
      a2c: {network: {dueling: false}}
