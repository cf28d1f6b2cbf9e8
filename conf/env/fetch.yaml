# Pick up the object that the mission names, in MiniGrid. Needs the minigrid extra.
# Two of the twelve missions are never trained on: dqn-eval RUN env.kwargs.split=held_out
name: fetch
id: dqn_runner/Fetch-v0
kwargs: {size: 7, objects: 10, max_steps: 25, split: train}
max_words: 4
tuned:
  total_steps: 32000
  num_envs: 16
  network: {hidden: [128], dueling: true, core_size: 64}
  buffer:
    hindsight: {k: 1}
    describer: {frames: 1, every: 25, updates: 100, lr: 3e-3, accuracy: 0.8}
    sequence: {length: 8, burn_in: 2}
  adam: {lr: 2e-3}
  exploration: {end: 0.5, steps: 8000}
  agent: {gamma: 0.8, batch_size: 128, train_every: 8, target_every: 160, double: false}
  c51: {v_min: 0, v_max: 1}
  eval: {every: 4000, episodes: 50, epsilon: 0.05}
  when:
    recurrent: {agent: {batch_size: 16}}
