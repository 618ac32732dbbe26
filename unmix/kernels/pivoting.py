"""Guessing each pixel's face among many materials, by principal pivoting. `solve_by_pivoting` then checks the guess.

The optimum is α = α₀ + Hw with α, w ≥ 0 and αᵀw = 0, where α₀ is the unconstrained solution and H the inverse of the
Gram matrix. A pivot exchanges one αⱼ for its wⱼ, which changes H by a matrix of rank one. Only those changes are kept,
so a pivot costs far less than solving on a face.
"""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.compiler import kernel

WIDTH = 32  # a shorter loop is not vectorised


def guess_faces(inverse: Floats, weights: Floats) -> None:
    """Replace unconstrained (n, pixels) weights by 1 on the face, and −1 off it."""
    scales = 1 / np.sqrt(np.diag(inverse))
    scaled = np.pad(inverse * np.outer(scales, scales), ((0, 0), (0, -len(inverse) % WIDTH)))
    _pivot(scaled, scales, weights)


@kernel
def _pivot(inverse: Floats, scales: Floats, weights: Floats) -> None:
    n, width = inverse.shape
    most = 2 * n
    changes, factors = np.zeros((most + 4, width)), np.zeros(most + 4)
    # For a material on the face, values holds α and signs 1. For one off it, they hold −w and −1.
    values, signs, diagonal = np.zeros(width), np.ones(width), np.ones(width)
    column, gains = np.zeros(width), np.zeros(width)
    ranks = gains.view(np.int64)
    for pixel in range(weights.shape[1]):
        for i in range(n):
            values[i], signs[i], diagonal[i] = weights[i, pixel] * scales[i], 1.0, 1.0
        factors.fill(0.0)
        for step in range(most):
            for i in range(width):
                gains[i] = min(values[i] * signs[i], 0.0) ** 2 / abs(diagonal[i])
            # Positive floats have the order of their bits, whose last ones can carry the index. So this vectorises.
            best = 0
            for i in range(width):
                best = max(best, ranks[i] >> 16 << 16 | i)
            j = best & 0xFFFF
            if best >> 16 == 0 or j >= n:
                break
            for i in range(width):
                column[i] = inverse[j, i]
            for m in range(0, step, 4):
                a, b = changes[m, j] * factors[m], changes[m + 1, j] * factors[m + 1]
                c, d = changes[m + 2, j] * factors[m + 2], changes[m + 3, j] * factors[m + 3]
                for i in range(width):
                    column[i] -= (
                        a * changes[m, i] + b * changes[m + 1, i] + c * changes[m + 2, i] + d * changes[m + 3, i]
                    )
            pivot = diagonal[j]
            if not pivot * signs[j] > 0:  # rounding has taken over
                break
            column[j], factors[step] = pivot - signs[j], 1 / pivot
            factor, move = 1 / pivot, values[j] / pivot
            for i in range(width):
                changes[step, i] = column[i]
                values[i] -= move * column[i]
                diagonal[i] -= factor * column[i] ** 2
            values[j], diagonal[j], signs[j] = signs[j] * move, -factor, -signs[j]
        for i in range(n):
            weights[i, pixel] = signs[i]
