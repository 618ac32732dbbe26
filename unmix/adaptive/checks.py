"""Check the arguments that the filters, their model and the minimiser share.

Each check takes the argument's ``name``, for its error message.
"""

import math
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from unmix.utils.arrays import Array, Floats, as_floats
from unmix.utils.errors import InputError

# Loose enough for a start that was normalised in single precision.
SUM_TOLERANCE = 1e-6


def as_count(value: object, name: str, least: int = 1) -> int:
    """Return a value that must be a whole number, and no less than ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def as_number(value: object, name: str) -> float:
    """Return a value that must be a finite real number."""
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    return float(value)


def as_positive(value: object, name: str) -> float:
    """Return a value that must be a finite number above zero."""
    number = as_number(value, name)
    if number <= 0:
        raise InputError(f"{name} must be positive, not {number}")
    return number


def as_samples(values: ArrayLike, name: str) -> Array:
    """Return values as an array of real numbers. An array is not copied, because a stream's chunks may be large."""
    if isinstance(values, float):
        return np.array(values)
    if type(values) is np.ndarray and values.dtype.kind in "fiu":
        return values
    return as_floats(values, name)


def require_finite(values: Array, name: str) -> None:
    """Raise an error that names the first value that is infinite or NaN, if there is one."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        index = np.unravel_index(is_finite.argmin(), is_finite.shape)
        position = [int(number) for number in index]
        raise InputError(f"{name} must be finite, but {name}{position} is {values[index]}")


def as_vector(values: ArrayLike, name: str) -> Floats:
    """Return values that must have one axis, and be finite and not empty."""
    vector = as_floats(values, name)
    if vector.ndim != 1 or vector.size == 0:
        raise InputError(f"{name} must have one axis and at least one value, not shape {vector.shape}")
    require_finite(vector, name)
    return vector


def as_start(start: ArrayLike | None, n_weights: int, total: float, *, on_simplex: bool = True) -> Floats:
    """Return the (n_weights,) first weights: ``start``, or by default equal shares of ``total``.

    They must be non-negative. With ``on_simplex`` they must also sum to ``total``, and any rounding is taken out.
    """
    if start is None:
        return np.full(n_weights, total / n_weights)
    weights = as_vector(start, "start")
    if len(weights) != n_weights:
        raise InputError(f"start must have shape ({n_weights},), not {weights.shape}")
    if weights.min() < 0:
        raise InputError(f"start must be non-negative, but start[{weights.argmin()}] is {weights.min()}")
    if not on_simplex:
        return weights
    start_sum = float(weights.sum())
    if abs(start_sum - total) > SUM_TOLERANCE * total:
        raise InputError(f"start must sum to the total, {total:.9g}, but it sums to {start_sum:.9g}")
    return weights * (total / start_sum)
