"""Name the types of arrays, and convert, select and rearrange arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unmix.utils.errors import InputError

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

FIBONACCI_MULTIPLIER = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio
# With fewer bands, a copy band by band is faster, since NumPy's inner loop would otherwise be over the bands.
FEWEST_BANDS_TO_TRANSPOSE = 6


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Copy a user's small input to C-ordered float64, with NaN for masked entries. An error calls it ``name``."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("the values are complex")
        filled = np.ma.asarray(values, dtype=np.float64).filled(np.nan)
        return np.array(filled, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error


def choose_evenly(index: Ints, count: int) -> Ints:
    """Choose ``count`` of some pixels, and return their positions in ``index`` in ascending order.

    ``index`` holds the pixels' numbers. Fibonacci hashing of the numbers spreads the choice evenly.
    """
    hashes = index.astype(np.uint64) * np.uint64(FIBONACCI_MULTIPLIER)
    chosen = np.argsort(hashes, kind="stable")[:count]
    return np.sort(chosen)


def has_value(values: Array, nodata: float) -> Bools:
    """Tell where a map's values are finite and differ from its value for no data."""
    if np.isnan(nodata):
        return np.asarray(np.isfinite(values))
    return np.asarray(np.isfinite(values) & (values != nodata))


def bands_last(planes: Array, out: Array | None = None) -> Array:
    """Copy (bands, rows, cols) values into a C-ordered (rows, cols, bands) array."""
    bands = len(planes)
    if out is None:
        out = np.empty((*planes.shape[1:], bands), planes.dtype)
    if bands < FEWEST_BANDS_TO_TRANSPOSE:
        return np.stack(list(planes), axis=-1, out=out, casting="unsafe")
    out[:] = planes.transpose(1, 2, 0)
    return out
