# Flattens everything into the dense layers.
name: mlp
