"""The multiplicative sum-to-one update, equation (12) of Chen et al., for least squares."""

import numpy as np

from unmix.core.arrays import Bools, Floats, Ints
from unmix.kernels.compiler import kernel

LANES = 64
STEP_MARGIN = 0.99  # of the longest step that keeps every abundance positive
SMALLEST = 1e-13  # zero is a fixed point, from which a material could not return
TINY = 1e-300


@kernel
def multiplicative_steps(
    gram: Floats, targets: Floats, floor: float, steps: int, pending: Ints, abundances: Floats, face: Bools
) -> None:
    """Improve the pending columns of (n, pixels) abundances by αᵢ ← αᵢ(1 + μ(αᵀg − gᵢ)), where g = Gα − b.

    The start is raised to ``floor``, and μ is the exact line search. ``face`` marks the materials that
    the last gradient does not drive to zero.
    """
    n, pixels = len(gram), len(pending)
    batch = np.zeros(LANES, np.uint64)
    alpha, gradient = np.zeros((n, LANES)), np.zeros((n, LANES))
    direction, turn = np.zeros((n, LANES)), np.zeros((n, LANES))
    total, level, steepest = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
    slope, curvature = np.zeros(LANES), np.zeros(LANES)
    for first in range(0, pixels, LANES):
        count = min(LANES, pixels - first)
        for lane in range(count):
            batch[lane] = pending[first + lane]
        for i in range(n):
            for lane in range(count):
                alpha[i, lane] = max(abundances[i, batch[lane]], floor)
                gradient[i, lane] = -targets[i, batch[lane]]
        _add_up(alpha, total)
        for i in range(n):
            for lane in range(LANES):
                alpha[i, lane] /= total[lane]
        _add_product(gram, alpha, gradient)
        for step in range(steps + 1):
            # Dividing by the sum, which is 1 but for rounding, keeps that rounding from growing.
            _add_up(alpha, total)
            for lane in range(LANES):
                level[lane] = slope[lane] = curvature[lane] = steepest[lane] = 0.0
            for i in range(n):
                for lane in range(LANES):
                    level[lane] += alpha[i, lane] * gradient[i, lane] / total[lane]
            if step == steps:
                break
            for i in range(n):
                for lane in range(LANES):
                    pull = level[lane] - gradient[i, lane]
                    # A material that has died away no longer holds the others' step back.
                    pull = 0.0 if (alpha[i, lane] <= SMALLEST) & (pull < 0) else pull
                    direction[i, lane] = alpha[i, lane] * pull
                    slope[lane] += alpha[i, lane] * pull * pull
                    steepest[lane] = max(steepest[lane], -pull)
                    turn[i, lane] = 0.0
            _add_product(gram, direction, turn)
            for i in range(n):
                for lane in range(LANES):
                    curvature[lane] += direction[i, lane] * turn[i, lane]
            for lane in range(LANES):
                best = min(slope[lane] / (curvature[lane] + TINY), STEP_MARGIN / (steepest[lane] + TINY))
                slope[lane] = best if curvature[lane] > 0 else 0.0
            for i in range(n):
                for lane in range(LANES):
                    alpha[i, lane] = max(alpha[i, lane] + slope[lane] * direction[i, lane], SMALLEST)
                    gradient[i, lane] += slope[lane] * turn[i, lane]
        for i in range(n):
            for lane in range(count):
                abundances[i, batch[lane]] = alpha[i, lane] / total[lane]
                face[i, batch[lane]] = gradient[i, lane] - level[lane] < alpha[i, lane] * gram[i, i]


@kernel
def _add_up(values: Floats, total: Floats) -> None:
    total.fill(0.0)
    for i in range(len(values)):
        for lane in range(LANES):
            total[lane] += values[i, lane]


@kernel
def _add_product(matrix: Floats, values: Floats, result: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            weight = matrix[i, j]
            for lane in range(LANES):
                result[i, lane] += weight * values[j, lane]
