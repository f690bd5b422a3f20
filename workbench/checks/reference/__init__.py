"""Find an exact answer for a story that gives none, from its density alone."""
