"""The networks that a job can train. Each module has an `ARCHITECTURE`."""
