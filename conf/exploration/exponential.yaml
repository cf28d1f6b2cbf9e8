# Epsilon falls by a constant factor each step, from start to end over steps.
name: exponential
