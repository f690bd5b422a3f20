"""References by importance sampling, for posteriors that no quadrature can cover."""
