"""The same density from fewer rows: repeats are merged, and sums of squares need few points.

`degrees.py` finds how a story reads each column of its data, `points.py` makes the weighted rows,
and `resizing.py` runs the story on them. `merge.py` puts them together and checks the result.
"""
