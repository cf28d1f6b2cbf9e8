# Implicit quantile networks (Dabney et al., 2018).
name: iqn
quantiles: ${tuned:8,iqn.quantiles}   # levels that an update learns at
samples: ${tuned:32,iqn.samples}      # levels for a target, and for choosing an action
cosines: 64                           # in a level's embedding
width: ${tuned:64,iqn.width}          # the dense layer that follows the embedding
kappa: 1.0                            # where the Huber loss turns linear
