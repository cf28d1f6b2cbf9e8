# Deep Q-learning from demonstrations (Hester et al., 2018), which go in buffer.preload.
name: dqfd
pretrain: ${tuned:5000}  # updates before the first step
margin: 0.8              # by which a demonstrated action is to lead the others
demo_bonus: 1.0          # added to a demonstration's error, with buffer=prioritized
scale: auto              # the unit of those two. auto: each batch's mean error; the paper has 1
squash: ${tuned:false}   # as for agent=dqn
tuned:
  buffer: {n_step: 10, priority: {alpha: 0.4, beta: 0.6}}
  exploration: {start: 0.01, end: 0.01}
  agent: {learning_starts: 0, loss: mse}
