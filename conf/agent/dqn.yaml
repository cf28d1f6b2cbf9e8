name: dqn
squash: ${tuned:false}  # learn h(Q) with h(x) = sign(x)(sqrt(|x| + 1) - 1) + 0.001x, in place of clipping rewards
