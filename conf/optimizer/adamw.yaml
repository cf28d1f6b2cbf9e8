name: adamw
lr: ${tuned:1e-3,adam.lr}
eps: ${tuned:1e-8,adam.eps}
betas: [0.9, 0.999]
weight_decay: 0.01
