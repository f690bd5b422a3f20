"""From draws of the parameters to predictions of new rows."""
