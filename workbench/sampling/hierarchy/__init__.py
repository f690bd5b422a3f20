"""Coordinates that follow the scales, in which a hierarchy has no funnel. Start at `follow.py`.

`scales.py` finds the scales in a traced story, `layout.py` the pattern of the curvature,
`quadratics.py` its values, and `growth.py` how they change with the scales. `coordinates.py` is the
change of variables. `search.py` finds the point at which all this is measured, and `tabulation.py`
more such points where one is not enough.
"""
