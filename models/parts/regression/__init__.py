"""The parts of `Regression`: its families, its linear predictor, and its priors by name."""
