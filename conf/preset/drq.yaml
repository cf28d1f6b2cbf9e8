# @package _global_
# DrQ(ε) (Kostrikov et al., 2021; Agarwal et al., 2021), as Dopamine has it for Atari-100k.
defaults:
  - override /buffer: nstep
  - override /exploration: piecewise

preset:
  name: drq
  tuned:
    total_steps: 100000
    num_envs: 1
    env: {sticky: 0.0}
    network: {hidden: [512], dueling: true, weight_init: xavier}
    buffer: {capacity: 120000, n_step: 10}
    adam: {lr: 1e-4, eps: 1.5e-4}
    optimizer: {schedule: {name: constant}}
    exploration: {points: [[0, 1], [1600, 1], [6600, 0.01]]}
    agent:
      batch_size: 32
      train_every: 1
      double: true
      max_grad_norm: 0
      learning_starts: 1600
      target_every: 1
      loss: huber
      augment: auto
    eval: {every: 0, episodes: 100, epsilon: 0.001}
    checkpoint: {every: 10000}
    when:
      screens: {network: {convolutions: {padding: same}}, agent: {augment: shift}}
