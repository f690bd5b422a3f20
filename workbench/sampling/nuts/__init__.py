"""The compiled sampling loop, and the chains that run it."""
