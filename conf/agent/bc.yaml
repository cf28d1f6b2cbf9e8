# Behaviour cloning.
name: bc
beta: 0.0  # the weight of the squared log-probabilities, which keeps them from 0 and 1
