# A categorical return distribution (Bellemare et al., 2017).
# A support that is typed must hold the env's discounted returns. With auto at both ends, it follows the rewards seen.
name: c51
atoms: ${tuned:51}
v_min: ${tuned:auto,c51.v_min}
v_max: ${tuned:auto,c51.v_max}
