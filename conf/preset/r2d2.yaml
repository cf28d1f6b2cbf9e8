# @package _global_
# The learner of R2D2 (Kapturowski et al., 2019). Sequence lengths depend on the task, so each env tunes them; the
# paper's are in env/atari.yaml.
defaults:
  - override /buffer: [prioritized, nstep, recurrent]

preset:
  name: r2d2
  tuned:
    network: {dueling: true}
    buffer: {n_step: 5, priority: {alpha: 0.9, beta: 0.6, beta_steps: 0}}
    c51: {v_min: auto, v_max: auto}  # its rewards are not clipped
    agent: {gamma: 0.997, double: true, squash: true}
