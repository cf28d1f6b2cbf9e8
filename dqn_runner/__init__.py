"""A config-driven runner for deep Q-learning."""
