# Epsilon falls in a straight line from start to end over steps.
name: linear
