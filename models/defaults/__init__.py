"""Default priors, scaled to the data. docs/models/default-priors.md gives the reasons."""
