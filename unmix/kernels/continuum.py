"""Removing the continuum of a spectrum, which is its upper convex hull."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats, Ints

SIEVES = 4  # passes that drop a point below its two neighbours; from 3 to 6, the speed is the same


@kernel
def _absorptions(values: Floats, positions: Floats, order: Ints, result: Floats) -> None:
    """Andrew's monotone chain, over the bands in ``order``."""
    bands, one = len(order), np.uint64(1)  # an unsigned index needs no test for counting from the end
    corners, corner_x, corner_y = np.empty(bands, np.uint64), np.empty(bands), np.empty(bands)
    own, hull, candidates = np.empty(bands), np.empty(bands), np.empty(bands + 1, np.uint64)
    for pixel in range(len(values)):
        for step in range(bands):
            own[step] = values[pixel, order[step]]
        size = np.uint64(0)
        for step in candidates[: _find_candidates(own, positions, candidates)]:
            x, y = positions[step], own[step]
            while size > one:
                last, before = size - one, size - one - one
                run, rise = corner_x[last] - corner_x[before], corner_y[last] - corner_y[before]
                if rise * (x - corner_x[before]) > (y - corner_y[before]) * run:
                    break
                size = last
            corners[size], corner_x[size], corner_y[size] = step, x, y
            size += one
        for corner in range(np.int64(size) - 1):
            x, y = corner_x[corner], corner_y[corner]
            slope = (corner_y[corner + 1] - y) / (corner_x[corner + 1] - x)
            for step in range(corners[corner], corners[corner + 1]):
                hull[order[step]] = y + slope * (positions[step] - x)
        hull[order[bands - 1]] = own[bands - 1]
        level = 0.0
        for band in range(bands):
            level += max(hull[band], 0.0)
        level /= bands
        for band in range(bands):
            ratio = values[pixel, band] / hull[band] if hull[band] > 0 else 1.0
            result[pixel, band] = level * (max(ratio, 0.0) - 1)


@kernel
def _find_candidates(own: Floats, positions: Floats, candidates: Ints) -> int:
    """Drop what cannot be a corner, without the branches that a processor guesses wrongly. Returns how many are left.

    A corner is the highest point so far from one of the ends, and lies above the line between any two others.
    """
    bands, count, highest = len(own), np.uint64(1), own[0]
    candidates[0] = 0
    for step in range(1, bands):
        value, candidates[count] = own[np.uint64(step)], step
        count += np.uint64(value > highest)
        highest = value if value > highest else highest
    peak, first, highest = np.int64(candidates[count - np.uint64(1)]), np.uint64(bands), -np.inf
    for step in range(bands - 1, peak, -1):
        value, candidates[first] = own[np.uint64(step)], step
        first -= np.uint64(value > highest)
        highest = value if value > highest else highest
    for index in range(np.int64(first) + 1, bands + 1):
        candidates[count] = candidates[index]
        count += np.uint64(1)
    for _ in range(SIEVES):
        if count < 3:
            break
        left, middle, kept = candidates[0], candidates[1], np.uint64(1)
        for index in range(2, np.int64(count)):
            right = candidates[index]
            candidates[kept] = middle
            rise, run = own[middle] - own[left], positions[middle] - positions[left]
            kept += np.uint64(rise * (positions[right] - positions[left]) > (own[right] - own[left]) * run)
            left, middle = middle, right
        candidates[kept], count = middle, kept + np.uint64(1)
    return int(np.int64(count))


def absorptions(values: Floats, wavelengths: Floats) -> Floats:
    """``mean(hull) × (values / hull − 1)`` for (pixels, bands) values. Wavelengths may repeat, and be in any order."""
    order = np.argsort(wavelengths, kind="stable")
    positions = wavelengths[order] + 1e-12 * (np.ptp(wavelengths) or 1) * np.arange(len(order))
    result = np.empty(values.shape)
    _absorptions(np.require(values, np.float64, ["C", "W"]), positions, order.astype(np.uint64), result)
    return result
