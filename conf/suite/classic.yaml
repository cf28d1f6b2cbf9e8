# @package _global_
# The four control tasks of Obando-Ceron and Castro, 2021, each with its own tuning and budget. Needs the box2d extra.
eval: {episodes: 100}
hydra:
  sweeper:
    params:
      env: "cartpole,acrobot,lunarlander,mountaincar"
