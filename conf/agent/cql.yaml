# Conservative Q-learning (Kumar et al., 2020).
name: cql
alpha: ${tuned:0.5,cql.alpha}  # more keeps the policy closer to the logs
scale: auto                    # the unit of its penalty. auto: each batch's mean error; the paper has 1
squash: ${tuned:false}  # as for agent=dqn
