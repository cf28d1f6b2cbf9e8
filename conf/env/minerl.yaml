# MineRL's Navigate: follow a compass to a block. Needs the legacy extra, and MineRL itself. It has only ever run on a
# stand-in with the same spaces, never on Minecraft.
name: minerl
id: MineRLNavigateDense-v0
legacy: true
actions:
  - {forward: 1, jump: 1}
  - {forward: 1, jump: 1, camera: [0, -10]}
  - {forward: 1, jump: 1, camera: [0, 10]}
  - {camera: [0, -30]}
  - {camera: [0, 30]}
  - {forward: 1, attack: 1}
tuned:
  total_steps: 500000
  network: {hidden: [256], dueling: true, normalize: true}
  buffer: {capacity: 100000, n_step: 3}
  adam: {lr: 5e-4}
  exploration: {steps: 50000}
  agent: {gamma: 0.95, batch_size: 32}
  eval: {every: 0, episodes: 5}  # a second Minecraft beside the first is costly
