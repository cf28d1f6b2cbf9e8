name: tictactoe
id: classic/tictactoe-v3
game: true
action_mask: true
tuned:
  total_steps: 160000
  num_envs: 8
  network: {hidden: [128, 128], layer_norm: true}
  buffer: {capacity: 200000}
  adam: {lr: 3e-3}
  optimizer: {schedule: {name: cosine, steps: 160000, final: 0.01}}
  exploration: {end: 0.7, steps: 30000}  # never to lose, it must have seen every position
  agent: {gamma: 0.9, batch_size: 128, train_every: 4, target_every: 500, loss: mse}
  c51: {v_min: -1, v_max: 1}
  eval: {every: 20000, episodes: 200, opening: 1}
  checkpoint: {every: 80000}
