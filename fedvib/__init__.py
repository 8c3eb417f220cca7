"""Federated machinery fault diagnosis."""
