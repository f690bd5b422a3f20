"""Read, trace and run NumPyro programs. The sampler, the checks and predictions all use this."""
