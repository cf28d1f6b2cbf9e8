# Bootstrap after several rewards.
nstep: true
n_step: ${tuned:3}
