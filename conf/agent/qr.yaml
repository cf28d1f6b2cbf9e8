# Quantile regression (Dabney et al., 2018).
name: qr
quantiles: ${tuned:32}
kappa: 1.0  # where the Huber loss turns linear
