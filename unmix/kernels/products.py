"""Small matrix products across pixels. Unlike BLAS, they round a pixel alike wherever it lies in a block."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.compiler import kernel

RUN = 512  # pixels that stay in the first-level cache


@kernel
def _product(matrix: Floats, values: Floats, result: Floats) -> None:
    pixels = values.shape[1]
    for first in range(0, pixels, RUN):
        last = min(first + RUN, pixels)
        for i in range(len(matrix)):
            target = result[i, first:last]
            target.fill(0.0)
            for j in range(len(values)):
                weight, source = matrix[i, j], values[j, first:last]
                if weight != 0:
                    for pixel in range(last - first):
                        target[pixel] += weight * source[pixel]


def product(matrix: Floats, values: Floats) -> Floats:
    """``matrix @ values`` for (k, pixels) values."""
    result = np.empty((len(matrix), values.shape[1]))
    _product(np.array(matrix, np.float64, order="C"), np.ascontiguousarray(values), result)
    return result


def column_sums(values: Floats) -> Floats:
    """(1, pixels) sums of (k, pixels) values."""
    return product(np.ones((1, len(values))), values)


def squared_lengths(values: Floats) -> Floats:
    """The sum of squares down each column."""
    return np.asarray(column_sums(values * values)[0])
