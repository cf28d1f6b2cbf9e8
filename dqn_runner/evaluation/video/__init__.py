"""Episodes as pictures: the Q-value view, in a file or a window."""
