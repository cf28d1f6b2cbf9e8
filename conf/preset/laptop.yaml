# @package _global_
# Atari on two cores, tuned with sticky actions. Each step is read twice on average, from a short replay.
# Long returns find Pong's winning shots early, and short ones are what Breakout needs in the end, so n falls.
defaults:
  - override /network: small_cnn
  - override /buffer: [prioritized, nstep, compressed]

preset:
  name: laptop
  tuned:
    total_steps: 820000
    num_envs: 32
    env: {sticky: 0.0}
    network: {hidden: [256], dueling: true, layer_norm: true, output_gain: 0.03}
    buffer: {capacity: 210000, n_step: 14, priority: {alpha: 0.6, beta: 0.3, beta_steps: 0}}
    adam: {lr: 5e-4, eps: 1e-5}
    optimizer: {schedule: {name: linear, hold: 470000, steps: 350000, final: 0.05}}
    exploration: {end: 0.01, steps: 60000}
    agent:
      batch_size: 64
      learning_starts: 5000
      train_every: 32
      target_every: 1000
      double: false  # its extra pass buys less than more steps do
      anneal: {updates: 12000, n_step: 6, gamma: 0.97}
    eval: {every: 410000, episodes: 10, average: 0.03}
    checkpoint: {every: 50000}
    when:
      linear: {exploration: {temperature: 0.007}}
      pqn: &rollouts {buffer: {n_step: 6}, agent: {anneal: {updates: 0}}}  # here n is the length of a rollout
      a2c: {<<: *rollouts, network: {dueling: false}}
      screens:
        when:
          small_cnn: {network: {motion: 4, convolutions: {layers: [[16, 8, 4], [64, 4, 2], [64, 3, 2]]}}}
