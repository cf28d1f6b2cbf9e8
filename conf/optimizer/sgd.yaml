name: sgd
lr: ${tuned:1e-2,sgd.lr}
momentum: 0.0
