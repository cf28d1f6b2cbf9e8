# @package _global_
# Bigger, Better, Faster (Schwarzer et al., 2023), at two updates a step.
# For the paper's headline, add agent.updates=8 agent.resets.count=19.
defaults:
  - override /agent: spr
  - override /network: impala
  - override /buffer: [prioritized, nstep]
  - override /optimizer: adamw
  - override /exploration: piecewise

preset:
  name: bbf
  tuned:
    total_steps: 100000
    num_envs: 1
    env: {sticky: 0.0}
    network: {hidden: [2048], dueling: true, weight_init: xavier}
    buffer: {capacity: 120000, n_step: 10, priority: {alpha: 0.5, beta: 0.5, beta_steps: 0, epsilon: 1e-10}}
    adam: {lr: 1e-4, eps: 1.5e-4}
    adamw: {weight_decay: 0.1, decay_vectors: false}
    optimizer: {schedule: {name: constant}}
    exploration: {points: [[0, 1], [2000, 1], [4001, 0]]}
    agent:
      batch_size: 32
      train_every: 1
      double: true
      max_grad_norm: 0
      gamma: 0.997
      learning_starts: 2000
      updates: 2
      target_clock: updates
      target_every: 1
      target_tau: 0.005
      acts_with_target: true
      augment: auto
      resets: {every: 40000, count: 4, keep: 0.5}
      anneal: {updates: 10000, n_step: 3, gamma: 0.97}
    eval: {every: 0, episodes: 100, epsilon: 0.001}
    checkpoint: {every: 10000}
    when:
      impala: {network: {convolutions: {scale: 4, renormalize: true}}}
      screens: {agent: {augment: shift}}
