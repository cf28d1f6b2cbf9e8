# One choice: a safe 1, or 4 with probability 0.8 and otherwise -6. agent=cvar takes the risk once alpha is above 2/3.
name: gamble
id: dqn_runner/Gamble-v0
log_info: [risky]
tuned:
  total_steps: 12000
  network: {hidden: [32]}
  adam: {lr: 1e-2}
  optimizer: {schedule: {name: linear, steps: 12000, final: 0.01}}
  exploration: {end: 0.5, steps: 6000}
  agent: {batch_size: 128, learning_starts: 200, loss: mse}
  eval: {every: 0, episodes: 200}
