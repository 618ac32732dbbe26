"""Telling, from its stored values alone, whether a pixel holds a spectrum. All take (lines, bands, width) values."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Array, Bools, Floats, Ints

VALID, MISSING, FILL, SATURATED, DEAD = 0, 1, 2, 4, 5
HUGE = 1e20  # no measurement is so large, and many formats' fill values are larger
FLAT_TOP_BANDS = 3


@kernel
def judge_suspects(
    stored: Array,
    used: Ints,
    suspects: Bools,
    markers: Floats,
    ceilings: Floats,
    flat_top_from: float,
    brightest_beside_zero: Floats,
    status: Array,
) -> None:
    """Find the values that are no measurement; `PixelRules` explains the arguments."""
    width, last = stored.shape[2], len(used) - 1
    values = np.empty(len(used))
    for pixel in range(len(suspects)):
        if not suspects[pixel]:
            continue
        line, col = pixel // width, pixel % width
        least, most = np.inf, -np.inf
        for index in range(len(used)):
            values[index] = value = stored[line, used[index], col]
            least, most = min(least, value), max(most, value)

        missing, saturated, dead, at_top = len(markers) > 0 and max(most, -least) >= HUGE, False, False, 0
        for index in range(len(used)):
            value = values[index]
            at_top = at_top + 1 if value == most else 0
            saturated |= at_top >= FLAT_TOP_BANDS and most >= flat_top_from
            if value < 0:
                for marker in markers:
                    missing |= value == marker
            elif value == 0 and most > 0:
                dead |= values[max(index - 1, 0)] > brightest_beside_zero[0, index]
                dead |= values[min(index + 1, last)] > brightest_beside_zero[1, index]
        for ceiling in ceilings:
            saturated |= most == ceiling
        status[pixel] = MISSING if missing else SATURATED if saturated else DEAD if dead else VALID


@kernel
def find_fill(
    stored: Array, used: Ints, flat_from: float, negative_from: float, patterns: Floats, status: Array
) -> None:
    """Mark undeclared fill. A real pixel is cleared after a few bands.

    Fill is one value in every band, if that is below 0 or at least ``flat_from``; or nothing above 0 and
    something below ``negative_from``; or one of the given patterns.
    """
    lines, _, width = stored.shape
    for line in range(lines):
        for col in range(width):
            first = np.float64(stored[line, used[len(used) // 2], col])
            if 0 < first < flat_from:
                continue
            flat, dark, least = True, True, 0.0
            for band in used:
                value = np.float64(stored[line, band, col])
                flat &= bool(value == first)
                dark &= bool(value <= 0)
                least = min(least, value)
                if not (flat or dark):
                    break
            found = (flat and first != 0) or (dark and least < negative_from)
            for pattern in range(len(patterns) if dark and not found else 0):
                same = True
                for band in used:
                    same &= stored[line, band, col] == patterns[pattern, band]
                found |= same
            if found and status[line * width + col] != MISSING:
                status[line * width + col] = FILL
