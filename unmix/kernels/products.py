"""Small matrix products across pixels. Unlike BLAS, they round a pixel alike wherever it lies in a block."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, load, repeated, root, store
from unmix.utils.arrays import Floats


@kernel
def _product(matrix: Floats, values: Floats, constant: float, result: Floats) -> None:
    """Four rows at a time share each load, and none waits for its own last sum."""
    last = len(matrix) - 1
    for first in range(0, values.shape[1], LANES):
        for i in range(0, len(matrix), 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            a = b = c = d = repeated(constant)
            for term in range(len(values)):
                value = load(values, term, first)
                a, b = a + matrix[i, term] * value, b + matrix[j, term] * value
                c, d = c + matrix[k, term] * value, d + matrix[m, term] * value
            store(result, i, first, a)
            store(result, j, first, b)
            store(result, k, first, c)
            store(result, m, first, d)


def product(matrix: Floats, values: Floats, constant: float = 0.0) -> Floats:
    """``matrix @ values + constant`` for (k, pixels) values."""
    result = np.empty((len(matrix), values.shape[1]))
    _product(np.array(matrix, np.float64, order="C"), _for_lanes(values), constant, result)
    return result


def column_sums(values: Floats) -> Floats:
    """(1, pixels) sums of (k, pixels) values."""
    return product(np.ones((1, len(values))), values)


def squared_lengths(values: Floats) -> Floats:
    """The sum of squares down each column."""
    return np.asarray(column_sums(values * values)[0])


@kernel
def _squared_misfit(fitted: Floats, coordinates: Floats, energy: Floats, result: Floats) -> None:
    for first in range(0, energy.shape[1], LANES):
        outside, inside = load(energy, 0, first), repeated(0)
        for k in range(len(coordinates)):
            value = load(coordinates, k, first)
            misfit = value - load(fitted, k, first)
            outside -= value * value
            inside += misfit * misfit
        store(result, 0, first, max(0, outside) + inside)


def squared_misfit(vertices: Floats, coordinates: Floats, energy: Floats, weights: Floats) -> Floats:
    """The energy outside the span of (n, d) vertices, plus the squared distance from their mixture within it."""
    result = np.empty(len(energy))
    _squared_misfit(product(vertices.T, weights), _for_lanes(coordinates), _for_lanes(energy[None]), result[None])
    return result


@kernel
def _hypotenuse(one: Floats, other: Floats, longest: float, result: Floats) -> None:
    for i in range(len(one)):
        for first in range(0, one.shape[1], LANES):
            a, b = load(one, i, first), load(other, min(i, len(other) - 1), first)
            store(result, i, first, min(longest, root(a * a + b * b)))


def hypotenuse(one: Floats, other: Floats, longest: float) -> Floats:
    """Of (k, pixels) values and as many, or one for each pixel. `numpy.hypot` takes thirty times as long."""
    result = np.empty(one.shape)
    _hypotenuse(_for_lanes(one), _for_lanes(np.atleast_2d(other)), longest, result)
    return result


def _for_lanes(values: Floats) -> Floats:
    return np.ascontiguousarray(values, np.float64)
