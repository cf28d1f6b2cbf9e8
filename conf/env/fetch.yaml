# Pick up the object that the mission names, in MiniGrid. Needs the minigrid extra.
# Two of the twelve missions are never trained on: dqn-eval RUN env.kwargs.split=held_out
name: fetch
id: dqn_runner/Fetch-v0
kwargs: {size: 5, objects: 3, max_steps: 25, split: train}
max_words: 4
tuned:
  total_steps: 60000
  num_envs: 8
  network: {hidden: [128], dueling: true, core_size: 64}
  buffer:
    hindsight: {k: 1}
    describer: {frames: 1, every: 50, updates: 100, lr: 1e-3}
    sequence: {length: 8, burn_in: 2}
  exploration: {end: 0.1, steps: 15000}
  agent: {gamma: 0.9, train_every: 8, target_every: 500}
  c51: {v_min: 0, v_max: 1}
  eval: {every: 10000, episodes: 100}
  when:
    recurrent: {agent: {batch_size: 16}}
