"""Array types, and the conversion of what users pass."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unmix.utils.errors import InputError

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Copy small input to C-ordered float64, with NaN for masked entries."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        return np.array(np.ma.asarray(values, dtype=np.float64).filled(np.nan), order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of real numbers: {error}") from error


def spread_over(index: Ints, count: int) -> Ints:
    """The positions of so many pixels from all over, in their order. Fibonacci hashing spreads them evenly."""
    return np.sort(np.argsort(index.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15), kind="stable")[:count])


def has_value(values: Array, nodata: float) -> Bools:
    """Where a map's values are finite, and not its value for no data."""
    return np.asarray(np.isfinite(values) if np.isnan(nodata) else np.isfinite(values) & (values != nodata))


def bands_last(planes: Array, out: Array | None = None) -> Array:
    """Copy (bands, rows, cols) values into a C-ordered (rows, cols, bands) array."""
    out = np.empty((*planes.shape[1:], len(planes)), planes.dtype) if out is None else out
    if len(planes) < 6:  # NumPy's inner loop would be over the bands
        return np.stack(list(planes), axis=-1, out=out, casting="unsafe")
    out[:] = planes.transpose(1, 2, 0)
    return out
