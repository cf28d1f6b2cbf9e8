# Convolutions 32@8/4, 64@4/2, 64@3/1 (Mnih et al., 2015).
name: nature
hidden: ${tuned:[512]}
