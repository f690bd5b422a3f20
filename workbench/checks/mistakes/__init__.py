"""The lint: mistakes in a story or its data that JAX and NumPyro let through."""
