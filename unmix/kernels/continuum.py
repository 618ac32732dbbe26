"""The continuum of a spectrum: its upper convex hull."""

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.kernels.compiler import kernel


@kernel
def _upper_hulls(values: Floats, positions: Floats, order: Ints, hulls: Floats) -> None:
    """Andrew's monotone chain, over the bands in ``order``."""
    bands = len(order)
    corners, corner_x, corner_y = np.empty(bands, np.int64), np.empty(bands), np.empty(bands)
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
                hulls[pixel, order[step]] = corner_y[corner] + slope * (positions[step] - corner_x[corner])
        hulls[pixel, order[bands - 1]] = corner_y[last]


def upper_hulls(values: Floats, wavelengths: Floats) -> Floats:
    """The hull of each of (pixels, bands) values. The wavelengths may repeat, and be in any order."""
    order = np.argsort(wavelengths, kind="stable")
    positions = wavelengths[order] + 1e-9 * np.ptp(wavelengths) * np.arange(len(order))
    hulls = np.empty(values.shape)
    _upper_hulls(np.require(values, np.float64, ["C", "W"]), positions, order, hulls)
    return hulls
