"""Signal processing, in NumPy and SciPy alone."""
