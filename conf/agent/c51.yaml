# A categorical return distribution (Bellemare et al., 2017). The support must hold the env's discounted returns.
name: c51
atoms: ${tuned:51}
v_min: ${tuned:-10.0,c51.v_min}
v_max: ${tuned:10.0,c51.v_max}
