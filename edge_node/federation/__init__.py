"""The training process, which owns the link to the federation."""
