# Straight lines through [step, epsilon] points.
name: piecewise
points: ${tuned:[[0,${.start}],[${.steps},${.end}]]}
