# Centred RMSprop. PyTorch adds eps outside the square root. The Nature recipe's 0.01 sits inside it and belongs to
# a loss summed over 32 steps, so its counterpart here is sqrt(0.01) / 32, which preset=nature sets.
name: rmsprop
lr: ${tuned:2.5e-4,rmsprop.lr}
eps: ${tuned:1e-5,rmsprop.eps}
decay: 0.95
momentum: 0.0
