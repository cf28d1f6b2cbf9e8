name: adamw
lr: ${tuned:1e-3,adam.lr}
eps: ${tuned:1e-8,adam.eps}
betas: [0.9, 0.999]
weight_decay: ${tuned:0.01,adamw.weight_decay}
decay_vectors: ${tuned:true,adamw.decay_vectors}  # false: no decay of biases and gains
