"""Compiled CPU fast paths. Each stands in for a plain PyTorch class, and is tested against it."""
