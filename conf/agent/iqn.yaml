# Implicit quantile networks (Dabney et al., 2018).
name: iqn
quantiles: ${tuned:32,iqn.quantiles}  # levels drawn for each pass: online, target and acting
cosines: 64                           # in a level's embedding
width: ${tuned:64,iqn.width}          # the dense layer that follows the embedding
kappa: 1.0                            # where the Huber loss turns linear
