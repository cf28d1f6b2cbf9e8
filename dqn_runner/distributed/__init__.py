"""Parameter-server training on Ray. Only `cluster` and `crew` touch Ray itself."""
