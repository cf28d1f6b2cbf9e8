# @package _global_
# Rainbow (Hessel et al., 2018). The support, the learning rate and the target period depend on the task, so each env
# tunes them; the paper's are in env/atari.yaml.
defaults:
  - override /agent: c51
  - override /buffer: [prioritized, nstep]
  - override /exploration: noisy

preset:
  name: rainbow
  tuned:
    network: {dueling: true}
    buffer: {n_step: 3, priority: {alpha: 0.5, beta: 0.4}}
    agent: {double: true, atoms: 51}
