"""Coordinates that follow the scales, in which a hierarchy has no funnel.

`scales.py` finds the scales in a traced story, `layout.py` the pattern of the curvature, and
`freezing.py` its values. `coordinates.py` is the change of variables, and `search.py` the start.
"""
