name: random
seed: 0
