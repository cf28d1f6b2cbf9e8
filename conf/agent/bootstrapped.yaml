# An ensemble with random priors (Osband et al., 2018), which explores deeply. Each member is an MLP of its own, after
# whatever network.hidden gives them all.
name: bootstrapped
members: ${tuned:20}
prior_scale: ${tuned:3.0}
data_share: ${tuned:0.5}  # the chance that a member learns from a step
width: ${tuned:50,bootstrapped.width}  # of a member's two hidden layers
tuned:
  network: {hidden: [], dueling: false}
  buffer: {n_step: 1}
  exploration: {start: 0, end: 0}
  agent: {double: false, loss: mse}
