"""Effective draws per second, side by side with other samplers. See docs/benchmarks.md."""
