"""Remove the continuum of a spectrum, which is its upper convex hull, to leave its absorption features.

A spectrum is taken as points (x, y) in order of wavelength. Indices are unsigned throughout, for speed. An unsigned
number plus a plain one would be signed, which is why the code adds `ONE`.
"""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats, Ints

SIEVES = 4  # passes that drop each point below its two neighbours. From 3 to 6, the speed is the same.
ONE = np.uint64(1)


def absorptions(values: Floats, wavelengths: Floats) -> Floats:
    """Return ``mean(hull) × (values / hull − 1)`` for (pixels, bands) values.

    The wavelengths may repeat, and may be in any order.
    """
    order = np.argsort(wavelengths, kind="stable")
    span = np.ptp(wavelengths)
    if span == 0:
        span = np.float64(1)
    # Equal wavelengths are moved a little apart, so that no edge of the hull is vertical.
    positions = wavelengths[order] + 1e-12 * span * np.arange(len(order))
    result = np.empty(values.shape)
    _absorptions(np.require(values, np.float64, ["C", "W"]), positions, order.astype(np.uint64), result)
    return result


@kernel
def _absorptions(values: Floats, positions: Floats, order: Ints, result: Floats) -> None:
    """Fill the result of `absorptions`. ``order`` sorts the bands, and ``positions`` are their sorted wavelengths."""
    bands = len(order)
    heights = np.empty(bands)  # one pixel's values, in order of wavelength
    candidates = np.empty(bands + 1, np.uint64)
    corners = np.empty(bands, np.uint64)
    corner_x = np.empty(bands)
    corner_y = np.empty(bands)
    hull = np.empty(bands)  # in the order of the bands

    for pixel in range(len(values)):
        for point in range(bands):
            heights[point] = values[pixel, order[point]]
        candidate_count = _find_candidates(heights, positions, candidates)

        # Find the hull's corners by Andrew's monotone chain: each new point removes the corners that fall below it.
        corner_count = np.uint64(0)
        for point in candidates[:candidate_count]:
            x = positions[point]
            y = heights[point]
            while corner_count > ONE:
                last = corner_count - ONE
                before = last - ONE
                run = corner_x[last] - corner_x[before]
                rise = corner_y[last] - corner_y[before]
                if rise * (x - corner_x[before]) > (y - corner_y[before]) * run:
                    break
                corner_count = last
            corners[corner_count] = point
            corner_x[corner_count] = x
            corner_y[corner_count] = y
            corner_count += ONE

        # Join the corners by straight lines.
        for corner in range(np.int64(corner_count) - 1):
            x = corner_x[corner]
            y = corner_y[corner]
            slope = (corner_y[corner + 1] - y) / (corner_x[corner + 1] - x)
            for point in range(corners[corner], corners[corner + 1]):
                hull[order[point]] = y + slope * (positions[point] - x)
        hull[order[bands - 1]] = heights[bands - 1]

        # Divide by the hull.
        mean_hull = 0.0
        for band in range(bands):
            mean_hull += max(hull[band], 0.0)
        mean_hull /= bands
        for band in range(bands):
            ratio = values[pixel, band] / hull[band] if hull[band] > 0 else 1.0
            result[pixel, band] = mean_hull * (max(ratio, 0.0) - 1)


@kernel
def _find_candidates(heights: Floats, positions: Floats, candidates: Ints) -> int:
    """List the points that may be corners of the hull at the start of ``candidates``, and return their number.

    A corner is the highest point so far from one of the ends, and lies above the line between any two others.

    These loops have no branches for a processor to guess wrongly. Each writes every point into the list, and moves on
    to the next entry only if the point is to stay.
    """
    bands = len(heights)

    # From the left end up to the peak.
    candidates[0] = 0
    count = ONE
    highest = heights[0]
    for point in range(1, bands):
        height = heights[np.uint64(point)]
        candidates[count] = point
        count += np.uint64(height > highest)
        highest = height if height > highest else highest
    peak = np.int64(candidates[count - ONE])

    # From the right end back to the peak. These fill the list from its end, and are then moved up to the others.
    free_entry = np.uint64(bands)
    highest = -np.inf
    for point in range(bands - 1, peak, -1):
        height = heights[np.uint64(point)]
        candidates[free_entry] = point
        free_entry -= np.uint64(height > highest)
        highest = height if height > highest else highest
    for entry in range(np.int64(free_entry) + 1, bands + 1):
        candidates[count] = candidates[entry]
        count += ONE

    # Drop each point that is not above the line between its neighbours.
    for _ in range(SIEVES):
        if count < 3:
            break
        left = candidates[0]
        middle = candidates[1]
        kept = ONE
        for entry in range(2, np.int64(count)):
            right = candidates[entry]
            candidates[kept] = middle
            rise = heights[middle] - heights[left]
            run = positions[middle] - positions[left]
            is_above = rise * (positions[right] - positions[left]) > (heights[right] - heights[left]) * run
            kept += np.uint64(is_above)
            left = middle
            middle = right
        candidates[kept] = middle
        count = kept + ONE
    return int(np.int64(count))
