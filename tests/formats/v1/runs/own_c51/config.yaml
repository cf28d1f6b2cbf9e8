format_version: 1
seed: 0
total_steps: 80
num_envs: 1
device: auto
threads: 1
compile: auto
amp: false
deterministic: false
run_dir: null
resume: null
init_from: null
stop_at_return: null
objective: eval_return_mean
log_every: 20
env:
  name: gym
  id: CartPole-v1
  kwargs: {}
  wrappers: []
  frame_stack: 1
  max_episode_steps: null
  action_mask: false
  parallel: false
  log_info: []
  max_words: 32
  clip_rewards: false
network:
  _target_: null
  name: auto
  hidden:
  - 8
  dueling: false
  layer_norm: false
  rescale: false
  core: null
  core_size: 128
buffer:
  capacity: 400
  n_step: 1
  preload: null
  priority:
    alpha: 0.6
    beta: 0.4
    beta_steps: 100000
    epsilon: 1.0e-06
    eta: 0.9
  hindsight:
    strategy: future
    k: 4.0
    ends_on_success: auto
  describer:
    frames: 2
    every: 150
    updates: 200
    lr: 0.0003
    accuracy: 0.9
    capacity: 10000
  sequence:
    length: 16
    burn_in: 4
    overlap: 0.5
optimizer:
  name: adam
  lr: 0.01
  weight_decay: 0.0
  schedule:
    name: constant
    hold: 0
    steps: 100000
    final: 0.1
  eps: 1.0e-08
  betas:
  - 0.9
  - 0.999
exploration:
  name: linear
  start: 1.0
  end: 0.05
  steps: 60
agent:
  _target_: released_parts.DoubledC51
  name: dqn
  gamma: 0.99
  batch_size: 4
  learning_starts: 20
  train_every: 4
  updates: 1
  target_every: 25
  target_tau: 1.0
  double: true
  loss: huber
  max_grad_norm: 10.0
  squash: true
eval:
  every: 40
  episodes: 1
  epsilon: 0.0
  max_steps: 12
  video: false
  deterministic: true
checkpoint:
  every: 25000
  keep: 2
  replay: true
  snapshot_every: 0
preset:
  name: none
distributed:
  name: none
