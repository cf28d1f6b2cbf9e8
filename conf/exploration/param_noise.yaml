# Each episode is played greedily with perturbed weights (Plappert et al., 2018). The noise adapts until it changes
# the policy as much as the linear epsilon schedule would. network.layer_norm=auto is true with it.
name: param_noise
sigma: ${tuned:0.01,param_noise.sigma}  # the starting scale
adapt_every: ${tuned:50}
