"""Small matrix products across pixels. Unlike BLAS, they round a pixel alike wherever it lies in a block."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, load, repeated, root, store


@kernel
def _product(matrix: Floats, values: Floats, constant: float, result: Floats) -> None:
    for first in range(0, values.shape[1], LANES):
        for i in range(len(matrix)):
            total = repeated(constant)
            for j in range(len(values)):
                if matrix[i, j] != 0:
                    total += matrix[i, j] * load(values, j, first)
            store(result, i, first, total)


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
def _squared_misfit(vertices: Floats, coordinates: Floats, energy: Floats, weights: Floats, result: Floats) -> None:
    for first in range(0, energy.shape[1], LANES):
        outside, inside = load(energy, 0, first), repeated(0)
        for k in range(len(coordinates)):
            misfit = load(coordinates, k, first)
            outside -= misfit * misfit
            for i in range(len(vertices)):
                misfit -= vertices[i, k] * load(weights, i, first)
            inside += misfit * misfit
        store(result, 0, first, max(0, outside) + inside)


def squared_misfit(vertices: Floats, coordinates: Floats, energy: Floats, weights: Floats) -> Floats:
    """The energy outside the span of (n, d) vertices, plus the squared distance from their mixture within it."""
    result = np.empty(len(energy))
    _squared_misfit(vertices, _for_lanes(coordinates), _for_lanes(energy[None]), _for_lanes(weights), result[None])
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
