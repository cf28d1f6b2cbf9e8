# A cue at the first step is asked for at the last. It needs buffer=recurrent.
name: memory
id: dqn_runner/Memory-v0
kwargs: {length: 10}
tuned:
  total_steps: 10000
  network: {hidden: [64], core_size: 64}
  buffer: {sequence: {length: 32}}
  adam: {lr: 2e-3}
  exploration: {steps: 5000}
  agent: {batch_size: 32, train_every: 10, target_every: 200}
  c51: {v_min: -1, v_max: 1}
  eval: {every: 2500, episodes: 100}
