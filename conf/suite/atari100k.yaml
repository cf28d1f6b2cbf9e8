# @package _global_
# The 26 games of Kaiser et al., 2020, under the protocol of Dopamine's labs/atari_100k.
defaults:
  - override /env: atari

total_steps: 100000
env: {sticky: 0.0, life_loss: true, noop_max: 30}
eval: {episodes: 100, epsilon: 0.001, max_steps: 27000}
hydra:
  sweeper:
    params:
      env.id: "ALE/Alien-v5,ALE/Amidar-v5,ALE/Assault-v5,ALE/Asterix-v5,ALE/BankHeist-v5,ALE/BattleZone-v5,\
        ALE/Boxing-v5,ALE/Breakout-v5,ALE/ChopperCommand-v5,ALE/CrazyClimber-v5,ALE/DemonAttack-v5,\
        ALE/Freeway-v5,ALE/Frostbite-v5,ALE/Gopher-v5,ALE/Hero-v5,ALE/Jamesbond-v5,ALE/Kangaroo-v5,\
        ALE/Krull-v5,ALE/KungFuMaster-v5,ALE/MsPacman-v5,ALE/Pong-v5,ALE/PrivateEye-v5,ALE/Qbert-v5,\
        ALE/RoadRunner-v5,ALE/Seaquest-v5,ALE/UpNDown-v5"
