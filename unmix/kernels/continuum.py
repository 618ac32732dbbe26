"""Removing the continuum of a spectrum, which is its upper convex hull."""

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.kernels.compiler import kernel


@kernel
def _absorptions(values: Floats, positions: Floats, order: Ints, result: Floats) -> None:
    """Andrew's monotone chain, over the bands in ``order``."""
    bands = len(order)
    corners, corner_x, corner_y = np.empty(bands, np.int64), np.empty(bands), np.empty(bands)
    hull = np.empty(bands)
    for pixel in range(len(values)):
        last = -1
        for step in range(bands):
            x, y = positions[step], values[pixel, order[step]]
            while last > 0:
                run, rise = corner_x[last] - corner_x[last - 1], corner_y[last] - corner_y[last - 1]
                if rise * (x - corner_x[last - 1]) > (y - corner_y[last - 1]) * run:
                    break
                last -= 1
            last += 1
            corners[last], corner_x[last], corner_y[last] = step, x, y
        for corner in range(last):
            slope = (corner_y[corner + 1] - corner_y[corner]) / (corner_x[corner + 1] - corner_x[corner])
            for step in range(corners[corner], corners[corner + 1]):
                hull[order[step]] = corner_y[corner] + slope * (positions[step] - corner_x[corner])
        hull[order[bands - 1]] = corner_y[last]
        level = 0.0
        for band in range(bands):
            level += max(hull[band], 0.0) / bands
        for band in range(bands):
            ratio = values[pixel, band] / hull[band] if hull[band] > 0 else 1.0
            result[pixel, band] = level * (max(ratio, 0.0) - 1)


def absorptions(values: Floats, wavelengths: Floats) -> Floats:
    """``mean(hull) × (values / hull − 1)`` for (pixels, bands) values. Wavelengths may repeat, and be in any order."""
    order = np.argsort(wavelengths, kind="stable")
    positions = wavelengths[order] + 1e-12 * (np.ptp(wavelengths) or 1) * np.arange(len(order))
    result = np.empty(values.shape)
    _absorptions(np.require(values, np.float64, ["C", "W"]), positions, order, result)
    return result
