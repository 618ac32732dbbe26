"""The one pass over a pixel's bands: convert stored values, notice missing ones, and project.

Each kernel writes ``coordinates[k, pixel] = basis[k] · x`` and ``energy[pixel] = x · x``, where ``x = stored * gain +
offset``. A pixel that holds the ignore value in a used band gets NaN. One that holds a zero there, or a value at or
beyond the limits, is a suspect, for `judge_suspects` to look at; the limits may be infinite where nothing will. Inner
loops have one length for all pixels, so no result depends on where a block begins.
"""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import lanes_in, load_fours, prefetch, repeated, sum_fours, where, workspace
from unmix.utils.arrays import Array, Bools, Floats, Ints

RUN = 128  # pixels of a band that are taken at a time
GAIN, OFFSET, USED, BASIS = range(4)  # rows of a table with a column for each band


def project_by_pixel(
    stored: Array,
    used: Ints,
    gain: Floats,
    offset: Floats,
    ignored: float,
    limits: tuple[float, float],
    basis: Floats,
    coordinates: Floats,
    energy: Floats,
    suspects: Bools,
) -> None:
    """For (pixels, bands) values of four bands or more. The basis has a column for each used band."""
    bands = stored.shape[1]
    spare = -bands % 4  # the last four bands overlap those before by so many, which count only once
    columns = np.where(used < bands // 4 * 4, used, used + spare)
    shape = BASIS + len(basis) + 1, bands + spare
    table = workspace(shape[0] * shape[1] // 4)[: shape[0] * shape[1]].reshape(shape)  # aligned, it loads faster
    table.fill(0.0)
    table[: BASIS + len(basis), columns] = np.vstack([gain[used], offset[used], np.ones(len(used)), basis])
    _by_pixel(stored, table, ignored, limits, coordinates, energy, suspects, workspace(bands // 4 + 1))


@kernel
def _by_pixel(
    stored: Array,
    table: Floats,
    ignored: float,
    limits: tuple[float, float],
    coordinates: Floats,
    energy: Floats,
    suspects: Bools,
    room: Floats,
) -> None:
    """The lanes are four bands of each of four pixels, which so share each load of the table."""
    (pixels, bands), (low, high), last = stored.shape, limits, len(stored) - 1
    x, groups, zero = lanes_in(room, 0), table.shape[1] // 4, repeated(0)
    for first in range(0, pixels, 4):
        rows = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
        ahead = (first + 12) * bands  # four later pixels are fetched bit by bit, between the sums
        squares = one = zero
        for group in range(groups):
            prefetch(stored, ahead + 8 * group)
            column = 4 * group
            value = where(load_fours(table, USED, column) > 0, load_fours(stored, rows, min(column, bands - 4)), 0)
            x[group] = value = value * load_fours(table, GAIN, column) + load_fours(table, OFFSET, column)
            squares += value * value
            one += value * load_fours(table, BASIS, column)
        for i in range(4 if len(coordinates) else 0):
            coordinates[0, rows[i]] = sum_fours(one)[i]
        for k in range(1, len(coordinates), 2):  # two sums at a time fill the registers
            one = other = zero
            for group in range(groups):
                prefetch(stored, ahead + 8 * (groups + group))
                one += x[group] * load_fours(table, BASIS + k, 4 * group)
                other += x[group] * load_fours(table, BASIS + k + 1, 4 * group)
            for i in range(4):
                coordinates[min(k + 1, len(coordinates) - 1), rows[i]] = sum_fours(other)[i]
                coordinates[k, rows[i]] = sum_fours(one)[i]
        odd = zero
        for group in range(groups if low > -np.inf or not np.isnan(ignored) else 0):
            column = 4 * group
            value = where(load_fours(table, USED, column) > 0, load_fours(stored, rows, min(column, bands - 4)), np.nan)
            odd = where(low >= value, 1, where(value == 0, 1, where(value >= high, 1, odd)))
            squares = where(value == ignored, np.nan, squares)
        for i in range(4):
            energy[rows[i]], suspects[rows[i]] = sum_fours(squares)[i], sum_fours(odd)[i] > 0


@kernel
def project_by_band(
    stored: Array,
    used: Ints,
    gain: Floats,
    offset: Floats,
    ignored: float,
    limits: tuple[float, float],
    basis: Floats,
    coordinates: Floats,
    energy: Floats,
    suspects: Bools,
) -> None:
    """For (lines, bands, width) values. The basis has a column for each used band, padded to a multiple of 4."""
    lines, bands, width = stored.shape
    size, (low, high) = len(basis), limits
    x = np.zeros((4, RUN))
    sums, odd = np.zeros((size + 1, RUN)), np.zeros(RUN)
    for line in range(lines):
        for left in range(0, width, RUN):
            count = min(RUN, width - left)
            sums.fill(0.0)
            odd.fill(0.0)
            for first in range(0, len(used), 4):
                for slot in range(4):
                    if first + slot >= len(used):
                        for lane in range(RUN):
                            x[slot, lane] = 0.0
                        continue
                    band = used[first + slot]
                    scale, shift = gain[band], offset[band]
                    for lane in range(0, RUN, 64 // stored.itemsize):
                        prefetch(stored, (line * bands + band + 8) * width + left + lane)
                    for lane in range(count):
                        # An unsigned index needs no test for counting from the end, and so vectorises.
                        value = np.float64(stored[line, band, np.uint64(left + lane)])
                        odd[lane] = 1.0 if (value <= low) | (value == 0) | (value >= high) else odd[lane]
                        physical = value * scale + shift
                        x[slot, lane] = np.nan if value == ignored else physical
                for lane in range(RUN):
                    sums[size, lane] += x[0, lane] ** 2 + x[1, lane] ** 2 + x[2, lane] ** 2 + x[3, lane] ** 2
                for k in range(size):
                    w0, w1 = basis[k, first], basis[k, first + 1]
                    w2, w3 = basis[k, first + 2], basis[k, first + 3]
                    for lane in range(RUN):
                        sums[k, lane] += w0 * x[0, lane] + w1 * x[1, lane] + w2 * x[2, lane] + w3 * x[3, lane]
            start = line * width + left
            for lane in range(count):
                energy[np.uint64(start + lane)] = sums[size, lane]
                suspects[np.uint64(start + lane)] = odd[lane] > 0
            for k in range(size):
                for lane in range(count):
                    coordinates[k, np.uint64(start + lane)] = sums[k, lane]
