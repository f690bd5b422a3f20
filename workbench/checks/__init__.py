"""The four kinds of check: of draws, by automatic references, by calibration, and the lint."""
