"""Sums of radial basis functions, for many pixels at once."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, lanes_in, load, repeated, store, workspace


@kernel
def _radial_sums(points: Floats, centres: Floats, weights: Floats, result: Floats, room: Floats) -> None:
    own, sums = lanes_in(room, 0), lanes_in(room, len(points))
    for first in range(0, points.shape[1], LANES):
        for axis in range(len(points)):
            own[axis] = load(points, axis, first)
        for output in range(len(weights)):
            sums[output] = repeated(0)
        for centre in range(len(centres)):
            distance = repeated(1)
            for axis in range(len(points)):
                difference = own[axis] - centres[centre, axis]
                distance += difference * difference
            nearness = 1 / distance
            for output in range(len(weights)):
                sums[output] += weights[output, centre] * nearness
        for output in range(len(weights)):
            store(result, output, first, sums[output])


def radial_sums(points: Floats, centres: Floats, weights: Floats) -> Floats:
    """``Σ weights[:, c] / (1 + ‖point − centres[c]‖²)`` for (d, pixels) points, as (outputs, pixels)."""
    result, room = np.empty((len(weights), points.shape[1])), workspace(len(points) + len(weights))
    _radial_sums(
        np.ascontiguousarray(points), np.ascontiguousarray(centres), np.ascontiguousarray(weights), result, room
    )
    return result
