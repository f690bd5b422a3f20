"""Cheaper or better-shaped forms of the stories' posteriors, for the sampler alone.

Each is optional, and `wb.verify` checks it against its story. None may use the exact layer.
"""
