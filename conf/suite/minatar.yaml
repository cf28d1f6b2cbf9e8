# @package _global_
# The five games of Young and Tian, 2019: all six actions, and 5 million steps.
defaults:
  - override /env: minatar

total_steps: 5000000
eval: {episodes: 100}
hydra:
  sweeper:
    params:
      env.id: "MinAtar/Asterix-v0,MinAtar/Breakout-v0,MinAtar/Freeway-v0,MinAtar/Seaquest-v0,MinAtar/SpaceInvaders-v0"
