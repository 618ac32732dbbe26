"""Sum an image over the square around each pixel, in an order that does not depend on the tile."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Array


def nearby_sums(image: Array, reach: int) -> Array:
    """Sum a (rows, cols) image of float32 or uint8 within ``reach`` pixels each way. Beyond its edges it is zero."""
    sums = np.zeros(image.shape, image.dtype)
    column_sums = np.empty(image.shape[1] + 2 * reach, image.dtype)
    _nearby_sums(np.ascontiguousarray(image), reach, column_sums, sums)
    return sums


@kernel
def _nearby_sums(image: Array, reach: int, column_sums: Array, sums: Array) -> None:
    """Fill the sums a row at a time: first down the columns, and then across the padded ``column_sums``."""
    rows, cols = image.shape
    for row in range(rows):
        column_sums.fill(0)
        for near_row in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for col in range(cols):
                column_sums[np.uint64(col + reach)] += image[near_row, col]
        for shift in range(2 * reach + 1):
            for col in range(cols):
                sums[row, col] += column_sums[np.uint64(col + shift)]
