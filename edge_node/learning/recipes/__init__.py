"""Ways to train together, one a file. Each module has a `RECIPE`."""
