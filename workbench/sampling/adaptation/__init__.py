"""Everything that is chosen before the draws that are kept: starts, metric and step size."""
