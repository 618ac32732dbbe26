"""Sums over the square around each pixel, in an order that does not depend on the tile."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Array


def nearby_sums(image: Array, reach: int) -> Array:
    """Of a (rows, cols) image of float32 or uint8, with zeros beyond its edges."""
    sums = np.zeros(image.shape, image.dtype)
    _nearby_sums(np.ascontiguousarray(image), reach, np.empty(image.shape[1] + 2 * reach, image.dtype), sums)
    return sums


@kernel
def _nearby_sums(image: Array, reach: int, columns: Array, sums: Array) -> None:
    rows, cols = image.shape
    for row in range(rows):
        columns.fill(0)
        for other in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for col in range(cols):
                columns[np.uint64(col + reach)] += image[other, col]
        for step in range(2 * reach + 1):
            for col in range(cols):
                sums[row, col] += columns[np.uint64(col + step)]
