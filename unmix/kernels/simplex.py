"""Keep estimated fractions on the simplex: never negative, and summing to one."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, as_bits, load, repeated, rounded, store, where
from unmix.utils.arrays import Floats


def project_onto_simplex(estimates: Floats) -> Floats:
    """Return the nearest valid fractions to each column of (materials, pixels) estimates."""
    result = np.empty(estimates.shape)
    _project_onto_simplex(np.ascontiguousarray(estimates, np.float64), result)
    return result


@kernel
def _project_onto_simplex(estimates: Floats, result: Floats) -> None:
    """Fill the result by Michelot's method: raise a threshold until the same estimates stay above it."""
    for first in range(0, estimates.shape[1], LANES):
        threshold = repeated(-np.inf)
        previous_count = repeated(np.inf)
        for _ in range(len(estimates)):
            count_above = repeated(0)
            sum_above = repeated(0)
            for material in range(len(estimates)):
                value = load(estimates, material, first)
                count_above += where(value > threshold, 1, 0)
                sum_above += where(value > threshold, value, 0)
            has_changed = previous_count > count_above
            if not as_bits(has_changed):
                break
            threshold = where(has_changed, (sum_above - 1) / count_above, threshold)
            previous_count = min(count_above, previous_count)
        for material in range(len(estimates)):
            store(result, material, first, max(0, load(estimates, material, first) - threshold))


def round_to_steps(values: Floats, steps: int, keep_sums: bool) -> Floats:
    """Round (bands, pixels) values to multiples of 1 / steps.

    With ``keep_sums``, each band passes its remainder on to the next, so that fractions still sum to one.
    """
    result = np.empty(values.shape)
    _round_to_steps(np.ascontiguousarray(values, np.float64), steps, keep_sums, result)
    return result


@kernel
def _round_to_steps(values: Floats, steps: int, keep_sums: bool, result: Floats) -> None:
    """Fill the result with the differences between rounded running totals, which are counted in steps."""
    for first in range(0, values.shape[1], LANES):
        total = repeated(0)
        previous_rounded_total = repeated(0)
        for band in range(len(values)):
            if not keep_sums:
                total = repeated(0)
                previous_rounded_total = repeated(0)
            total += load(values, band, first) * steps
            rounded_total = rounded(total)
            store(result, band, first, (rounded_total - previous_rounded_total) * (1 / steps))
            previous_rounded_total = rounded_total
