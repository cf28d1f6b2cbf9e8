"""A trained policy, and how well it plays."""
