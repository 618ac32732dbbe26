"""Run the loops that NumPy would be too slow for, compiled by Numba. They take arrays, and check nothing.

Two files are the tools that the others, and `unmix/solver/`, are written with. Read them first:

compiler.py
    Compiles a kernel, and keeps the result on disk.
lanes.py
    Lets a kernel work on 16 pixels at once, while it reads as if it were for one.

Every run uses these:

projection.py
    The one pass over a pixel's bands, which turns stored values into a few coordinates.
screening.py
    Tells which pixels hold no measurement.
products.py
    Small matrix products, whose rounding does not depend on a pixel's place.
simplex.py
    Keeps fractions non-negative and summing to one, also when they are rounded.

The rest each serve one model or option: `continuum.py`, `mesma.py`, `neighbours.py` (water), `radial.py` (the
regressions), `smoothing.py`, `filters.py` (the online filters), and `courses.py` (change in a series).

Some habits in these files are for speed. An index is cast to ``np.uint64``, which spares Numba the test for counting
from the end. Conditions are joined by ``&`` and ``|``, and values are chosen by conditional expressions, because a loop
without branches can be vectorised. docs/architecture.md has the rules for writing a kernel.
"""
