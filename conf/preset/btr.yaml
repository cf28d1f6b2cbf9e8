# @package _global_
# Beyond the Rainbow (Clark et al., 2025), for 200 million frames.
defaults:
  - override /agent: btr
  - override /network: impala
  - override /buffer: [prioritized, nstep]
  - override /exploration: piecewise

preset:
  name: btr
  tuned:
    total_steps: 50000000
    num_envs: 64
    env: {sticky: 0.25, life_loss: false}
    network: {hidden: [], dueling: true, dueling_streams: 512, noisy_layers: 0.5}
    buffer: {capacity: 1048576, n_step: 3, priority: {alpha: 0.2, beta: 0, beta_steps: 0}}
    adam: {lr: 1e-4, eps: 1.953125e-5}
    optimizer: {schedule: {name: constant}}
    exploration:  # 0.01 + 0.99 exp(-step / 2e6), and none in the second half
      points: [[0, 1], [1000000, 0.61], [2000000, 0.374], [3000000, 0.231], [4000000, 0.144], [6000000, 0.059],
               [8000000, 0.028], [12000000, 0.012], [25000000, 0.01], [25000001, 0]]
    agent:
      gamma: 0.997
      batch_size: 256
      learning_starts: 200000
      train_every: 64
      target_clock: updates
      target_every: 500
      max_grad_norm: 10
    eval: {every: 250000, episodes: 100, epsilon: 0.01}
    checkpoint: {every: 1000000}
    when:
      impala: {network: {convolutions: {scale: 2, spectral_norm: true}}}
      screens: {env: {parallel: true}, network: {convolutions: {pool: 6}}}
