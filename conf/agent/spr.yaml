# C51 that predicts its own representation of later steps (Schwarzer et al., 2021). preset=spr has the whole recipe.
name: spr
atoms: ${tuned:51}
v_min: ${tuned:auto,c51.v_min}
v_max: ${tuned:auto,c51.v_max}
jumps: ${tuned:5}         # steps predicted
spr_weight: ${tuned:5.0}
