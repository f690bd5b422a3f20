"""Files and data frames to named arrays."""
