# Self-play on a turn-based game of two players and zero sum: env=pettingzoo env.id=classic/tictactoe-v3
name: pettingzoo
id: ???
game: true
action_mask: true
tuned:
  network: {hidden: [128, 128], layer_norm: true, dueling: auto, normalize: auto, scale_values: auto, text: ngrams}
  adam: {lr: 2e-3}
  optimizer: {schedule: {name: cosine, steps: 100000, final: 0.04}}
  exploration: {end: 0.3, steps: 30000}  # two greedy players would repeat a few games, and know no others
  agent: {gamma: 0.95, batch_size: 64, train_every: 2, target_every: 250, loss: mse, max_grad_norm: auto}
  eval: {episodes: 100}
