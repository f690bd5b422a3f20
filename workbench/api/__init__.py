"""The calls that users make. They join models, sampling, checks and reports."""
