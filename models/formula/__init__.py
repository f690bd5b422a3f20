"""From a formula and a table's columns to the arrays of `Regression`. Nothing here needs JAX."""
