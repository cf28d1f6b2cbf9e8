# The keys that all options share, with their defaults. An option's own keys are in its file.
# ${tuned:X} is X unless the preset or the env tunes that key; what you type beats both.
# Time is counted in env steps, summed over the envs. 0 turns a period off.
defaults:
  - _self_
  - network: auto
  - buffer: uniform
  - optimizer: adam
  - exploration: linear
  - agent: dqn
  - bonus: none
  - distributed: none
  - tracker: none
  - env: cartpole
  - preset: none

name: null                # a label: it is in the name of a new folder, and in the summary
tags: []
seed: 0
total_steps: ${tuned:100000}
num_envs: ${tuned:1}
device: auto              # auto (CUDA; else MPS for images; else CPU), cpu, cuda, cuda:N or mps
threads: auto             # auto: one, or for screens on a CPU every core, up to 8
compile: auto             # auto: kernels on a CPU, graphs on CUDA; true: torch.compile as well; false: plain PyTorch
amp: ${tuned:false}       # bfloat16 mixed precision; auto: where the hardware has it
overlap: auto             # step the envs during updates, and act a little late; auto: on CUDA, and for screens on a CPU
deterministic: false      # exact resume on CUDA, at some cost in speed
run_dir: null             # null: a new folder under outputs/
resume: null              # a run folder, one of its checkpoints, or a sweep folder
init_from: null           # start from this run's weights, with all else fresh
stop_at_return: ${tuned:null}  # stop once a periodic evaluation's mean reaches this
objective: ${tuned:eval_return_mean}  # the summary field that a sweeper gets back
log_every: 1000
callbacks: []             # entries with a _target_, each called with its other keys

env:
  name: custom
  id: ???
  kwargs: {}
  reset_options: {}       # given to each reset, as its options
  wrappers: []            # part of the task: entries with a _target_, each called with the env and its other keys
  train_wrappers: []      # the same, for learning aids that change rewards. No score includes them
  actions: null           # a list of the actions to choose from, as the env takes them
  action_bins: 0          # or this many evenly spaced values on each axis of a Box
  read_as: {}             # how a Box is read: vector, image, pixels or codes, for all fields or by name. Else: auto
  float64: true           # keep float64 vectors as they are until they are standardised; false: round them at once
  check_bounds: true      # stop at an observation far outside its space; false: only warn
  given: false            # true: it is the function given to train(env=...), and the id is only its name
  vectorized: false       # use the id's own vector env, from its vector_entry_point
  legacy: false           # the id belongs to the old gym package
  game: false             # the id is a PettingZoo game, for self-play. env=pettingzoo sets it
  episodic: false         # the env keeps nothing between episodes, so a resume replays only the open one
  frame_stack: ${tuned:1}
  max_episode_steps: null # null: the env's own limit; 0: none
  action_mask: false      # obey info["action_mask"]. axes or combinations says which layout it has
  parallel: ${tuned:false}  # step the envs in worker processes
  log_info: []            # info keys to log at each episode's end; is_success always is
  keep_info: []           # info keys to store with each step, for a loss's batch.extras
  max_words: 32           # the longest text observation
  clip_rewards: ${tuned:false}  # to [-1, 1], for learning only

network:
  name: auto
  _target_: null          # your own encoder
  hidden: ${tuned:[256,256]}  # the dense layers after the encoder
  dueling: ${tuned:false} # auto: unless the agent samples a policy, or lays its head out in its own way
  layer_norm: ${tuned:auto}  # auto: with exploration=param_noise, whose one noise scale must suit every layer
  rescale: ${tuned:false} # map bounded vector observations to [-1, 1]
  normalize: ${tuned:false}  # standardise vector observations by their running centre and scale. auto: unless rescale or _target_ is set
  scale_values: ${tuned:false}  # learn in a unit that suits the rewards; Q-values stay in the env's own. auto: where the agent allows
  text: ${tuned:gru}      # gru, whose reading of a mission also gates images; or ngrams, which is far quicker
  dueling_streams: ${tuned:0}  # with dueling, the value and the advantages each get a hidden layer of this width
  noisy_layers: ${tuned:0.0}   # the sigma of exploration=noisy, beside any other exploration; 0: none
  weight_init: ${tuned:default}  # or xavier, with zero biases
  output_gain: ${tuned:1.0}  # from 0 to 1: the output layer's first weights are multiplied by this
  motion: ${tuned:0.0}    # our convolutions see a stack's newest frame, and this many times each change between frames; 0: the frames
  convolutions:
    layers: ${tuned:[]}   # in place of the network's own: [channels, kernel, stride] for each
    scale: ${tuned:1}     # times as many channels
    padding: ${tuned:valid}  # or same, as in Dopamine
    spectral_norm: ${tuned:false}  # on network=impala's residual blocks
    pool: ${tuned:0}      # max-pool the last map to this many cells a side
    renormalize: ${tuned:false}  # scale each last map to run from 0 to 1
  core: null              # lstm or gru, with buffer=recurrent (null means lstm there)
  core_size: ${tuned:128}

buffer:
  capacity: ${tuned:100000}  # observations held, over all envs
  n_step: ${tuned:1}      # rewards before a bootstrap. auto: 3 with cut, unless a buffer option needs another
  cut: auto               # a return stops before a random action, as in Watkins's Q(lambda). auto: with n_step=auto
  device: auto            # where updates read the frames from: cpu or cuda. auto: the run's GPU, if they fit
  preload: null           # a trace file, a folder of them, or a local Minari dataset
  sampler:
    _target_: null        # your own Sampler
  priority:               # buffer=prioritized
    alpha: ${tuned:0.6}
    beta: ${tuned:0.4}
    beta_steps: ${tuned:100000}  # beta reaches 1 here; 0 holds it still
    epsilon: ${tuned:1e-6}
    eta: 0.9              # a sequence's error is eta * max + (1 - eta) * mean
  hindsight:              # buffer=her and learned_her
    strategy: ${tuned:future}  # final, future or episode
    k: ${tuned:4}         # relabelled reads for each real one
    ends_on_success: auto # does reaching a goal end the episode? auto: unless the env was seen to go on
  describer:              # buffer=learned_her: the model that writes missions
    frames: ${tuned:2}    # it reads an episode's last frames
    every: ${tuned:150}   # it trains after this many new successes
    updates: ${tuned:200}
    lr: ${tuned:3e-4}
    accuracy: ${tuned:0.9}  # it is used once it gets this share of held-out missions wholly right
    capacity: 10000       # successes kept
  sequence:               # buffer=recurrent
    length: ${tuned:16}
    burn_in: ${tuned:4}
    overlap: ${tuned:0.5} # the share of a sequence that the next one repeats

optimizer:
  name: adam
  _target_: null          # any torch.optim.Optimizer
  lr: 1e-3
  weight_decay: 0.0
  schedule:
    name: ${tuned:constant}  # constant, linear or cosine
    hold: ${tuned:0}      # the rate stays at lr for this long
    steps: ${tuned:100000}  # and then falls over this many steps
    final: ${tuned:0.1}   # the rate ends at final * lr

exploration:
  name: linear
  _target_: null          # your own Explorer
  start: ${tuned:1.0}
  end: ${tuned:0.05}
  steps: ${tuned:20000}   # auto is auto_steps, with finite_steps 50000 and short_steps 100000
  auto_steps: ${tuned:8000}
  finite_steps: null      # in place of steps, if every observation is made of categories and words
  short_steps: null       # with outsized or offset rewards and short episodes of one length, epsilon stays above a line from start / 2 to end, this long
  temperature: ${tuned:0.0}  # above 0, the other actions are drawn from softmax(Q / temperature)
  fraction: null          # or this share of total_steps, which is turned into steps when the run is made

agent:
  name: dqn
  _target_: null          # your own agent
  gamma: ${tuned:0.99}
  batch_size: ${tuned:64}
  learning_starts: ${tuned:1000}
  train_every: ${tuned:4}
  updates: ${tuned:1}     # gradient steps each time
  target_every: ${tuned:500}
  target_clock: ${tuned:steps}  # what target_every counts: steps or updates
  target_tau: ${tuned:1.0}  # 1 copies the weights; less moves the target that far towards them
  double: ${tuned:true}
  loss: ${tuned:huber}    # huber or mse
  max_grad_norm: ${tuned:10.0}  # 0 turns clipping off; auto: 10, raised while larger norms keep coming
  augment: ${tuned:none}  # shift: DrQ's shifts and intensity on each update's images. auto: if there are any
  acts_with_target: ${tuned:false}  # the target network plays, and is the policy that is saved
  resets:                 # the dense layers and the head start afresh
    every: ${tuned:0}     # updates
    count: ${tuned:0}     # at most; 0: no limit
    keep: ${tuned:0.5}    # the share of its weights that the encoder keeps
  anneal:                 # from the start, and from each reset
    updates: ${tuned:0}
    n_step: ${tuned:3}    # n falls from buffer.n_step to this
    gamma: ${tuned:0.97}  # gamma rises from this to agent.gamma

data:
  path: null              # a CSV or Parquet table, traces, or a local Minari dataset. The run trains on it alone
  action: null            # a table's columns. null: the one of this key's name, if there is one
  reward: null
  episode: null
  time: null
  terminated: null
  truncated: null
  propensity: null        # the chance that the logged action had
  allowed: null           # the actions that could be taken, as in a|b|c
  observations: null      # the columns that the policy sees; null: all the others
  categories: []          # those among them whose numbers are labels. Text always is
  holdout: 0.2            # the share of episodes kept for estimates
  tuned:                  # with a path, these beat the env's. Time is then counted in updates
    total_steps: 20000
    network: {layer_norm: true, dueling: auto, normalize: auto, scale_values: auto}
    buffer: {n_step: 1}
    adam: {lr: 3e-3}
    optimizer: {schedule: {name: cosine, steps: "${total_steps}", final: 0.02}}
    agent: {batch_size: 128, target_every: 50, loss: mse, max_grad_norm: auto}
    eval: {every: 5000}
    when:
      nstep: {buffer: {n_step: 3}}
      recurrent: {agent: {batch_size: 32}}
      screens: {adam: {lr: 1e-4}, agent: {batch_size: 32, target_every: 2000}}

eval:
  every: ${tuned:10000}
  episodes: ${tuned:10}   # for the closing evaluation too; 0 skips both
  epsilon: ${tuned:0.0}
  max_steps: ${tuned:10000}  # the cap on one episode
  video: false            # an episode beside its Q-values, at each evaluation
  deterministic: true     # A2C: the likeliest action, not a sampled one
  env: {}                 # keys of env that differ in evaluation: eval.env.kwargs.size=12
  average: ${tuned:0.0}   # the policy that is evaluated and saved is the mean of the weights over this share of the steps so far
  opponent: random        # in a game: random, or another run's folder
  opening: ${tuned:2}     # the random moves that start a game against another run

checkpoint:
  every: ${tuned:25000}
  keep: 2
  replay: true            # false: smaller checkpoints, but resume is no longer exact
  snapshot_every: 0       # weights only, never pruned

tracker:
  project: null           # W&B's project, MLflow's experiment; null: their own variable, else dqn-runner
  group: null             # null: a sweep's jobs take its folder's name

bonus:
  name: none

preset:
  name: none

hydra:
  run:
    dir: .
  output_subdir: null
  job:
    chdir: false
