"""Agents, their losses and their exploration."""
