"""What crosses the wire, and by which rules."""
