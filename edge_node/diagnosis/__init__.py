"""From windows to classes, states and cases."""
