# Picks an encoder for each part of the observation, and prints its choice.
name: auto
