# Env i of N keeps epsilon = start^(1 + spread * i / (N - 1)) throughout, as in Ape-X (Horgan et al., 2018).
name: ladder
start: 0.4
spread: 7
