"""Gymnasium envs behind one pool that can be saved and restored."""
