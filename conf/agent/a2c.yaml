# Advantage actor-critic (Mnih et al., 2016). It has no replay: each update uses the last buffer.n_step steps of every env.
name: a2c
entropy: ${tuned:0.01}
value_weight: ${tuned:0.5}
reward_scale: ${tuned:1.0}
tuned:
  num_envs: 8
  network: {dueling: false}
  buffer: {n_step: 5}
  agent: {max_grad_norm: 0.5}
  optimizer: {schedule: {name: constant}}
  adam: {lr: 7e-4, eps: 1e-5}
  rmsprop: {lr: 7e-4}
