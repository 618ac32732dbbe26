"""Sums of radial basis functions, for many pixels at once."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.compiler import kernel

LANES = 128


@kernel
def _radial_sums(points: Floats, centres: Floats, weights: Floats, result: Floats) -> None:
    size, pixels = points.shape
    own, sums, near = np.zeros((size, LANES)), np.zeros((len(weights), LANES)), np.zeros(LANES)
    for first in range(0, pixels, LANES):
        count = min(LANES, pixels - first)
        for axis in range(size):
            for lane in range(count):
                own[axis, lane] = points[axis, first + lane]
        sums.fill(0.0)
        # Every loop runs over all lanes, so that a pixel is rounded alike wherever it lies.
        for centre in range(len(centres)):
            near.fill(1.0)
            for axis in range(0, size, 4):
                a, b, c, d = own[axis], own[axis + 1], own[axis + 2], own[axis + 3]
                at_a, at_b = centres[centre, axis], centres[centre, axis + 1]
                at_c, at_d = centres[centre, axis + 2], centres[centre, axis + 3]
                for lane in range(LANES):
                    near[lane] += (
                        (a[lane] - at_a) ** 2 + (b[lane] - at_b) ** 2 + (c[lane] - at_c) ** 2 + (d[lane] - at_d) ** 2
                    )
            for lane in range(LANES):
                near[lane] = 1 / near[lane]
            for output in range(len(weights)):
                weight, total = weights[output, centre], sums[output]
                for lane in range(LANES):
                    total[lane] += weight * near[lane]
        for output in range(len(weights)):
            for lane in range(count):
                result[output, first + lane] = sums[output, lane]


def radial_sums(points: Floats, centres: Floats, weights: Floats) -> Floats:
    """``Σ weights[:, c] / (1 + ‖point − centres[c]‖²)`` for (d, pixels) points, as (outputs, pixels)."""
    result, padding = np.empty((len(weights), points.shape[1])), (0, -len(points) % 4)
    points, centres = np.pad(points, (padding, (0, 0))), np.pad(centres, ((0, 0), padding))
    _radial_sums(np.ascontiguousarray(points), np.ascontiguousarray(centres), np.ascontiguousarray(weights), result)
    return result
