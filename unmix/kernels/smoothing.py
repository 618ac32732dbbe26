"""Smooth an image by adaptive weights (Polzehl and Spokoiny), which averages noise away and keeps edges."""

import math

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats

ROW_MULTIPLE = 32  # rows are padded to whole SIMD vectors, so that every pixel is rounded alike


def smooth_within_noise(image: Floats, valid: Floats, radii: tuple[int, ...], limit: float) -> Floats:
    """Average a (rows, cols) image of unit noise over ever wider circles, but only among pixels that are alike.

    Two pixels are unlike if the squared difference of their estimates so far reaches ``limit`` times its variance.
    ``valid`` is 1 for the pixels that take part, and 0 for the others. A pixel's result depends on those within the sum
    of the ``radii``.
    """
    rows, cols = image.shape
    margin = max(radii)
    width = math.ceil(cols / ROW_MULTIPLE) * ROW_MULTIPLE
    padding = ((margin, margin), (margin, margin + width - cols))
    values = np.pad(image, padding)
    estimates = image
    variances = valid  # a variance of zero marks a pixel that takes no part
    for radius in radii:
        sums = np.zeros((3, rows, width))
        _sum_neighbours(values, np.pad(estimates, padding), np.pad(variances, padding), radius, limit, sums, margin)
        value_sums, weight_sums, squared_weight_sums = sums[..., :cols]
        weight_sums = np.where(valid > 0, weight_sums, np.inf)
        estimates = value_sums / weight_sums
        variances = squared_weight_sums / weight_sums**2
    return estimates


@kernel
def _sum_neighbours(
    values: Floats, estimates: Floats, variances: Floats, radius: int, limit: float, sums: Floats, margin: int
) -> None:
    """Add up each pixel's neighbours into (3, rows, cols) sums: of weighted values, of weights, and of their squares.

    The three images have a ``margin`` of pixels that take no part.
    """
    rows, cols = sums.shape[1:]
    for row in range(rows):
        value_sums = sums[0, row]
        weight_sums = sums[1, row]
        squared_weight_sums = sums[2, row]
        centre_estimates = estimates[row + margin, margin:]
        centre_variances = variances[row + margin, margin:]
        for down in range(-radius, radius + 1):
            for across in range(-radius, radius + 1):
                nearness = 1 - (down * down + across * across) / (radius + 0.5) ** 2
                if nearness <= 0:
                    continue
                near_row = row + margin + down
                first_col = margin + across
                near_values = values[near_row, first_col:]
                near_estimates = estimates[near_row, first_col:]
                near_variances = variances[near_row, first_col:]
                for col in range(cols):
                    difference = centre_estimates[col] - near_estimates[col]
                    contrast = difference**2 / (limit * (centre_variances[col] + near_variances[col]))
                    # The likeness is 1 up to a contrast of a quarter, and falls to 0 at a contrast of 1.
                    likeness = min(max(4 / 3 * (1 - contrast), 0.0), 1.0)
                    weight = nearness * likeness if near_variances[col] > 0 else 0.0
                    value_sums[col] += weight * near_values[col]
                    weight_sums[col] += weight
                    squared_weight_sums[col] += weight * weight
