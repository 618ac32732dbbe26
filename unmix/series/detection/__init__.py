"""Detect change: between two results in `difference.py`, and as each pixel's largest disturbance in a series.

For a series, begin with `disturbances.py`, which calls the others.

A pixel's fractions are the sum of its own seasons (`seasons.py`), the weather that its neighbourhood shares on each
date (`weather.py`), one disturbance (`shapes.py`), and noise. `fitting.py` fits and tests the disturbance.

Arrays are (dates, materials, pixels), or have some of those axes in that order.
"""
