"""The loops of the regressions: features, sums of radial basis functions, and the misfit to a library's range."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, lanes_in, load, repeated, root, store, workspace
from unmix.utils.arrays import Floats

FARTHEST = 1e4  # a coordinate beyond this is as good as infinite, and the product of four distances could overflow


def radial_sums(points: Floats, centres: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """``Σ weights[:, c] / (1 + ‖point − centres[c]‖²)`` for (d, pixels) points; and the least of those ‖…‖².

    Further columns of the weights are for a point's coordinates, and last for a constant. The sums have the precision
    of the weights.
    """
    (count, size), dtype = centres.shape, weights.dtype
    spare = -count % 4  # copies of the last centre, with no weight
    centres = np.vstack([centres, *[centres[-1]] * spare])
    expanded = np.column_stack([-2 * centres, 1 + (centres**2).sum(axis=1)]).astype(dtype)
    terms = np.zeros((len(weights), count + spare + size + 1), dtype)
    terms[:, :count], terms[:, count + spare : weights.shape[1] + spare] = weights[:, :count], weights[:, count:]
    result, room = np.empty((len(weights) + 1, points.shape[1]), dtype), workspace(terms.shape[1], dtype)
    room.fill(1)  # the last term stays so
    _radial_sums(np.ascontiguousarray(points, dtype), expanded, terms, result, room)
    return result[:-1], result[-1]


@kernel
def _radial_sums(points: Floats, centres: Floats, weights: Floats, result: Floats, room: Floats) -> None:
    """Four centres at a time share each load, and one division. Then four sums at a time share the terms."""
    size, outputs = len(points), len(weights)
    terms, own = lanes_in(room, 0), lanes_in(room, len(centres))
    for first in range(0, points.shape[1], LANES):
        length = zero = repeated(centres[0, 0]) * 0
        for axis in range(size):
            own[axis] = value = min(max(load(points, axis, first), -FARTHEST), FARTHEST)
            length += value * value
        least = length + np.inf
        for at in range(np.uint64(len(centres) // 4)):
            i, j, k, m = np.uint64(4 * at), np.uint64(4 * at + 1), np.uint64(4 * at + 2), np.uint64(4 * at + 3)
            a, b = length + centres[i, size], length + centres[j, size]
            c, d = length + centres[k, size], length + centres[m, size]
            for axis in range(size):
                value = own[axis]
                a, b = a + value * centres[i, axis], b + value * centres[j, axis]
                c, d = c + value * centres[k, axis], d + value * centres[m, axis]
            least = min(least, min(min(a, b), min(c, d)))
            inverse = 1 / ((a * b) * (c * d))
            over_ab, over_cd = inverse * (c * d), inverse * (a * b)
            terms[i], terms[j], terms[k], terms[m] = b * over_ab, a * over_ab, d * over_cd, c * over_cd
        store(result, outputs, first, max(least - 1, 0))

        for output in range(0, outputs, 4):
            i, j = np.uint64(output), np.uint64(min(output + 1, outputs - 1))
            k, m = np.uint64(min(output + 2, outputs - 1)), np.uint64(min(output + 3, outputs - 1))
            a = b = c = d = zero
            for term in range(np.uint64(weights.shape[1])):
                value = terms[term]
                a, b = a + value * weights[i, term], b + value * weights[j, term]
                c, d = c + value * weights[k, term], d + value * weights[m, term]
            store(result, i, first, a)
            store(result, j, first, b)
            store(result, k, first, c)
            store(result, m, first, d)


def features(points: Floats, black: float, matrix: Floats, dtype: type = np.float64) -> tuple[Floats, Floats]:
    """Divide (d, pixels) points by the root of their brightness, √(‖point‖² + black), and multiply them by a matrix.

    Its last column is a constant. Also give ‖point‖.
    """
    result: Floats = np.empty((len(matrix) + 1, points.shape[1]), dtype)
    _features(np.ascontiguousarray(points, dtype), black, matrix.astype(dtype), result)
    return result[:-1], result[-1]


@kernel
def _features(points: Floats, black: float, matrix: Floats, result: Floats) -> None:
    for first in range(0, points.shape[1], LANES):
        length = zero = repeated(matrix[0, 0]) * 0
        for axis in range(len(points)):
            length += load(points, axis, first) * load(points, axis, first)
        factor = 1 / root(root(length + black))
        for i in range(len(matrix)):
            total = zero
            for axis in range(len(points)):
                total += matrix[i, axis] * load(points, axis, first)
            store(result, i, first, total * factor + matrix[i, -1])
        store(result, len(matrix), first, root(length))


def within_range(coordinates: Floats, energy: Floats, ranges: Floats) -> tuple[Floats, Floats]:
    """Bring each coordinate within its (least, most) share of a pixel's length. Also give the squared error."""
    result = np.empty((len(coordinates) + 1, len(energy)))
    _within_range(np.ascontiguousarray(coordinates), energy[None], ranges, result)
    return result[:-1], result[-1]


@kernel
def _within_range(coordinates: Floats, energy: Floats, ranges: Floats, result: Floats) -> None:
    for first in range(0, coordinates.shape[1], LANES):
        outside, inside = load(energy, 0, first), repeated(0)
        length = root(outside)
        for axis in range(len(coordinates)):
            value = load(coordinates, axis, first)
            kept = min(max(value, ranges[axis, 0] * length), ranges[axis, 1] * length)
            outside -= value * value
            inside += (value - kept) * (value - kept)
            store(result, axis, first, kept)
        store(result, len(coordinates), first, max(outside, 0) + inside)
