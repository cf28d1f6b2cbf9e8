# Batch-constrained Q-learning (Fujimoto et al., 2019).
name: bcq
threshold: ${tuned:0.05,bcq.threshold}  # an action competes if it is this likely, beside the likeliest
beta: 0.0                               # as for agent=bc
squash: ${tuned:false}  # as for agent=dqn
