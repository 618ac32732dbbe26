"""Guessing each pixel's face among many materials, by principal pivoting. An exact solver then starts from the guess.

The optimum has x = x₀ + Hy with x, y ≥ 0 and xᵀy = 0. To drop materials from the full face, x holds the weights, x₀
those with no constraint, and H is the inverse of the Gram matrix. To add materials to the empty face, y holds the
weights, x the gradient, and H is the Gram matrix itself. A pivot exchanges one xⱼ for its yⱼ, which changes H by a
matrix of rank one. Only those changes are kept, so a pivot costs far less than solving on a face.
"""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, lanes_in, largest, repeated, where, workspace
from unmix.utils.arrays import Floats

TOGETHER = 4  # pixels that take turns, since each step of one must wait for the one before
SPANNED = 1e-12  # of a diagonal entry. What pivots leave of it below that is rounding.
VALUES, SIGNS, DIAGONAL, CHANGES = range(4)  # a pixel's rows, of which the last is followed by one for each pivot


def guess_exchanged(matrix: Floats, values: Floats, most: int) -> Floats:
    """From H and (n, pixels) x₀, in at most so many pivots: 1 where y is positive, and else 0."""
    count, parts = len(matrix), -(-len(matrix) // LANES)
    scales = 1 / np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    scaled = workspace((count + 1) * parts).reshape(count + 1, -1)
    scaled[:-1] = np.pad(matrix * scales * scales[:, None], ((0, 0), (0, -count % LANES)))
    scaled[-1] = np.arange(parts * LANES)
    state = workspace(TOGETHER * (CHANGES + most) * parts).reshape(TOGETHER, CHANGES + most, -1)
    exchanged = np.empty(values.shape)
    _pivot(scaled, scales, np.ascontiguousarray(values), state, exchanged)
    return exchanged


@kernel
def _pivot(matrix: Floats, scales: Floats, values: Floats, state: Floats, exchanged: Floats) -> None:
    """The lanes are materials. Its row of values holds x with a sign of 1, or −y with a sign of −1."""
    (n, pixels), rows, parts = values.shape, state.shape[1], state.shape[2] // LANES
    columns, numbers = lanes_in(matrix, 0), lanes_in(matrix, n * parts)
    factors, chosen = np.empty((TOGETHER, rows)), np.empty(TOGETHER, np.int64)
    signs, diagonal = SIGNS * parts, DIAGONAL * parts
    for first in range(0, pixels, TOGETHER):
        count = min(TOGETHER, pixels - first)
        for pixel in range(count):
            own, chosen[pixel] = lanes_in(state, pixel * rows * parts), 0
            for part in range(parts):
                own[part], own[signs + part], own[diagonal + part] = repeated(0), repeated(1), repeated(1)
            for i in range(n):
                state[pixel, VALUES, i] = values[i, first + pixel] * scales[i]

        for row in range(CHANGES, rows):
            unfinished = 0
            for pixel in range(count):
                if chosen[pixel] < 0:
                    continue
                own, best, number = lanes_in(state, pixel * rows * parts), repeated(0), repeated(-1)
                for part in range(parts):
                    lack, size = min(own[part] * own[signs + part], 0), own[diagonal + part] * own[signs + part]
                    gain = where(size > SPANNED, lack * lack / size, 0)
                    best, number = max(gain, best), where(gain > best, numbers[part], number)
                chosen[pixel] = largest(where(best == largest(best), number, -1))
                unfinished += chosen[pixel] >= 0
            if not unfinished:
                break

            for pixel in range(count):
                if chosen[pixel] < 0:
                    continue
                own, j = lanes_in(state, pixel * rows * parts), np.uint64(chosen[pixel])
                sign, pivot = state[pixel, SIGNS, j], state[pixel, DIAGONAL, j]
                factors[pixel, row] = factor = 1 / pivot
                move = state[pixel, VALUES, j] * factor
                for part in range(parts):
                    column, is_pivot = columns[chosen[pixel] * parts + part], numbers[part] == j
                    for earlier in range(CHANGES, row):
                        weight = state[pixel, np.uint64(earlier), j] * factors[pixel, np.uint64(earlier)]
                        column -= weight * own[earlier * parts + part]
                    own[row * parts + part] = column = where(is_pivot, pivot - sign, column)
                    own[part] = where(is_pivot, sign * move, own[part] - move * column)
                    own[diagonal + part] = where(is_pivot, -factor, own[diagonal + part] - factor * column * column)
                    own[signs + part] = where(is_pivot, -sign, own[signs + part])

        for pixel in range(count):
            for i in range(n):
                exchanged[i, first + pixel] = state[pixel, SIGNS, i] < 0
