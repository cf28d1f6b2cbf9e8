# @package _global_
# The five games that predict the median over all 57 (Aitchison et al., 2023), under suite=atari57's protocol.
defaults:
  - override /env: atari

total_steps: 50000000
env: {sticky: 0.25, life_loss: false}
eval: {episodes: 100, max_steps: 27000}
hydra:
  sweeper:
    params:
      env.id: "ALE/BattleZone-v5,ALE/DoubleDunk-v5,ALE/NameThisGame-v5,ALE/Phoenix-v5,ALE/Qbert-v5"
