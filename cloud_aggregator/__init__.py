"""The service that adds what it cannot read."""
