"""CUDA graphs: each update, and each choice of actions, as one launch."""
