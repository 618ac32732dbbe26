"""Keeping estimated fractions on the simplex: never negative, and summing to one."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, as_bits, load, nearest_whole, repeated, store, where
from unmix.utils.arrays import Floats


def on_simplex(estimates: Floats) -> Floats:
    """The nearest fractions to each column of (materials, pixels) estimates."""
    result = np.empty(estimates.shape)
    _on_simplex(np.ascontiguousarray(estimates, np.float64), result)
    return result


@kernel
def _on_simplex(estimates: Floats, result: Floats) -> None:
    """Michelot's method: raise a threshold until the same estimates stay above it."""
    for first in range(0, estimates.shape[1], LANES):
        threshold, before = repeated(-np.inf), repeated(np.inf)
        for _ in range(len(estimates)):
            above, mass = repeated(0), repeated(0)
            for i in range(len(estimates)):
                value = load(estimates, i, first)
                above += where(value > threshold, 1, 0)
                mass += where(value > threshold, value, 0)
            if not as_bits(before > above):
                break
            threshold, before = where(before > above, (mass - 1) / above, threshold), min(above, before)
        for i in range(len(estimates)):
            store(result, i, first, max(0, load(estimates, i, first) - threshold))


def in_steps(values: Floats, steps: int, keep_sums: bool) -> Floats:
    """Round (bands, pixels) values to multiples of 1 / steps. With ``keep_sums``, a band passes its remainder on."""
    result = np.empty(values.shape)
    _in_steps(np.ascontiguousarray(values, np.float64), steps, keep_sums, result)
    return result


@kernel
def _in_steps(values: Floats, steps: int, keep_sums: bool, result: Floats) -> None:
    for first in range(0, values.shape[1], LANES):
        total, given = repeated(0), repeated(0)
        for i in range(len(values)):
            if not keep_sums:
                total, given = repeated(0), repeated(0)
            total += load(values, i, first) * steps
            store(result, i, first, (nearest_whole(total) - given) * (1 / steps))
            given = nearest_whole(total)
