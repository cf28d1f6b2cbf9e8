# Learned noise on the dense layers, and no epsilon (Fortunato et al., 2018).
name: noisy
sigma: ${tuned:0.5,noisy.sigma}  # the noise starts at sigma / sqrt(inputs)
