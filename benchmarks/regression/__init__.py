"""Measure `Regression`. See docs/models/formulas-measured.md."""
