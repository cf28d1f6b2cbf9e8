# Maximises the mean of the worst alpha share of returns (Stanko and Macek, 2019).
name: cvar
alpha: ${tuned:0.25}
quantiles: ${tuned:20}
