"""One round of adaptive weights smoothing (Polzehl and Spokoiny)."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats

LANES = 32


@kernel
def _round(
    values: Floats, estimates: Floats, variances: Floats, radius: int, limit: float, sums: Floats, margin: int
) -> None:
    """The images have a margin of pixels that take no part, and rows of whole vectors, so all round alike."""
    rows, cols = sums.shape[1:]
    for row in range(rows):
        total, weight_sum, square_sum = sums[0, row], sums[1, row], sums[2, row]
        own, own_variance = estimates[row + margin, margin:], variances[row + margin, margin:]
        for down in range(-radius, radius + 1):
            for across in range(-radius, radius + 1):
                nearness = 1 - (down * down + across * across) / (radius + 0.5) ** 2
                if nearness <= 0:
                    continue
                at, start = row + margin + down, margin + across
                value, other, variance = values[at, start:], estimates[at, start:], variances[at, start:]
                for col in range(cols):
                    contrast = (own[col] - other[col]) ** 2 / (limit * (own_variance[col] + variance[col]))
                    weight = nearness * min(max(4 / 3 * (1 - contrast), 0.0), 1.0) if variance[col] > 0 else 0.0
                    total[col] += weight * value[col]
                    weight_sum[col] += weight
                    square_sum[col] += weight * weight


def smooth_within_noise(image: Floats, valid: Floats, radii: tuple[int, ...], limit: float) -> Floats:
    """Average an image of unit noise over ever wider circles, but only with pixels whose estimate so far is alike.

    Two are unlike from a squared difference of ``limit`` times its variance. A pixel depends on those within the sum
    of the radii. ``valid`` is 1 for pixels that take part, and 0 for the others.
    """
    (rows, cols), margin = image.shape, max(radii)
    width = -(-cols // LANES) * LANES
    padding = ((margin, margin), (margin, margin + width - cols))
    values, estimates, variances = np.pad(image, padding), image, valid
    for radius in radii:
        sums = np.zeros((3, rows, width))
        _round(values, np.pad(estimates, padding), np.pad(variances, padding), radius, limit, sums, margin)
        total, weight_sum, square_sum = sums[..., :cols]
        weight_sum = np.where(valid > 0, weight_sum, np.inf)
        estimates, variances = total / weight_sum, square_sum / weight_sum**2
    return estimates
