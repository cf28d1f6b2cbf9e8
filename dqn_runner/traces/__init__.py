"""Episodes as files: recording them, and filling a replay from them."""
