"""Data and comparisons that several analyses share."""
