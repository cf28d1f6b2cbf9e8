# Any ALE game: env=atari env.id=ALE/Seaquest-v5. 84x84 grey frames, 4 emulator frames a step.
name: atari
id: ???
sticky: ${tuned:0.25}     # the chance, each emulator frame, that the previous action is repeated
noop_max: ${tuned:30}
life_loss: ${tuned:true}  # a lost life ends the target, never the game
tuned:
  total_steps: 10000000
  env: {frame_stack: 4, clip_rewards: true}
  network: {hidden: [512], core_size: 512}
  buffer: {capacity: 1000000, priority: {beta_steps: 10000000}}
  adam: {lr: 1e-4, eps: 1.5e-4}
  c51: {v_min: -10, v_max: 10}
  exploration: {end: 0.01, steps: 1000000}
  agent: {batch_size: 32, learning_starts: 20000, train_every: 4, target_every: 4000}
  eval: {every: 250000, epsilon: 0.01, max_steps: 27000}
  checkpoint: {every: 100000}
  when:
    small_cnn: {network: {hidden: [256]}}
    impala: {network: {hidden: [256]}}
    qr: {agent: {quantiles: 200}, adam: {lr: 5e-5, eps: 3.125e-4}}
    a2c: {num_envs: 16}
    laptop: {env: {parallel: true}}  # the emulator is most of the work
    desktop: {env: {parallel: true}}
    iqn: {network: {hidden: []}, iqn: {quantiles: 64, samples: 64, width: 512}, adam: {lr: 5e-5, eps: 3.125e-4}}
    pqn:
      num_envs: 128
      buffer: {n_step: 32}
      adam: {lr: 2.5e-4}
      agent: {epochs: 2, minibatches: 32}
    rainbow:
      env: {sticky: 0.0}
      buffer: {priority: {beta_steps: 50000000}}
      adam: {lr: 6.25e-5}
      agent: {target_every: 8000}
      eval: {epsilon: 0.0}
    r2d2:
      env: {clip_rewards: false, life_loss: false}
      buffer: {sequence: {length: 80, burn_in: 40}}
      adam: {eps: 2.5e-5}  # SEED's loss is half a sum over 80 steps, and ours a mean: its 1e-3, and its clip of 40, over 40
      agent: {batch_size: 64, train_every: 320, target_every: 800000, loss: mse, max_grad_norm: 1.0}  # 2,500 updates
      eval: {epsilon: 0.001}
