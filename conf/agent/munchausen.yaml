# Munchausen DQN (Vieillard et al., 2020).
name: munchausen
temperature: ${tuned:0.03,munchausen.temperature}  # of the softmax policy, in units of reward
alpha: ${tuned:0.9,munchausen.alpha}               # the weight of the log-policy in the reward
clip: -1.0                                         # the least that the scaled log-policy counts as
squash: ${tuned:false}                             # as for agent=dqn
