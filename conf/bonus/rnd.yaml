# Random network distillation (Burda et al., 2019): a reward for new observations, which no score includes.
name: rnd
weight: ${tuned:0.5,rnd.weight}  # in the env's units; no step's bonus is larger
lr: ${tuned:1e-4,rnd.lr}
width: ${tuned:128,rnd.width}
