"""Synthetic machines, replay, a fleet on one machine, and the papers' experiments."""
