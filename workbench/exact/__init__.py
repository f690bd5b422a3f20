"""Exact answers in NumPy and SciPy, which share no code with the stories that they check."""
