# @package _global_
# SPR (Schwarzer et al., 2021), as Dopamine has it for Atari-100k.
defaults:
  - override /agent: spr
  - override /buffer: [prioritized, nstep]
  - override /exploration: piecewise

preset:
  name: spr
  tuned:
    total_steps: 100000
    num_envs: 1
    env: {sticky: 0.0}
    network: {hidden: [512], dueling: true, weight_init: xavier, noisy_layers: 0.5}
    buffer: {capacity: 120000, n_step: 10, priority: {alpha: 0.5, beta: 0.5, beta_steps: 0, epsilon: 1e-10}}
    adam: {lr: 1e-4, eps: 1.5e-4}
    optimizer: {schedule: {name: constant}}
    exploration: {points: [[0, 1], [2000, 1], [4001, 0]]}
    agent:
      batch_size: 32
      train_every: 1
      double: true
      max_grad_norm: 0
      learning_starts: 2000
      updates: 2
      target_every: 1
      augment: auto
    eval: {every: 0, episodes: 100, epsilon: 0.001}
    checkpoint: {every: 10000}
    when:
      screens: {network: {convolutions: {padding: same, renormalize: true}}, agent: {augment: shift}}
