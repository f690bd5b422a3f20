"""The statistics of a critique: whether a model suits its data. All of it is NumPy."""
