"""The two papers' experiments, for `fedvib reproduce`."""
