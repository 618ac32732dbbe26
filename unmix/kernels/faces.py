"""The exact finish: solve on a face, check the KKT conditions, exchange offenders, for many pixels at once.

Each pixel is a lane of the innermost loops. Shorter runs of lanes are unrolled and not vectorised.
"""

import numpy as np

from unmix.core.arrays import Bools, Floats, Ints
from unmix.kernels.compiler import kernel

LANES = 64
NEGLIGIBLE = 1e-10  # an abundance this far below zero is rounding


@kernel
def finish_on_faces(
    gram: Floats,
    targets: Floats,
    sum_to_one: bool,
    tolerance: float,
    block_rounds: int,
    rounds: int,
    face: Bools,
    abundances: Floats,
    pending: Ints,
) -> int:
    """Minimise αᵀGα/2 − bᵀα over α ≥ 0 for the pending pixels, starting from their (n, pixels) faces.

    The first ``block_rounds`` exchange all offenders at once. Later ones drop the negative materials or, if
    there are none, add the most wanted. Returns how many pixels are still not optimal; they lead ``pending``.
    """
    n = len(gram)
    # A lane's face is packed into its first slots. Materials n and up pad the rest, and solve to zero.
    padded = np.zeros((2 * n, 2 * n))
    for i in range(n):
        padded[n + i, n + i] = 1.0
        for j in range(n):
            padded[i, j] = gram[i, j]
    slots, sizes = np.zeros((n + 1, LANES), np.uint32), np.zeros(LANES, np.uint32)
    factor, packed = np.zeros((n + 2, n, LANES)), np.zeros((n, LANES))
    b, alpha = np.zeros((2 * n, LANES)), np.zeros((2 * n, LANES))
    free, push = np.zeros((n, LANES)), np.zeros((n, LANES))
    multiplier, lowest, strongest = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)
    batch = np.zeros(LANES, np.uint64)
    remaining = len(pending)
    for round_number in range(rounds):
        total, remaining = remaining, 0
        for first in range(0, total, LANES):
            count = min(LANES, total - first)
            for lane in range(LANES):
                batch[lane], sizes[lane] = pending[first + min(lane, count - 1)], 0
            for i in range(n):
                for lane in range(LANES):
                    on_face = face[i, batch[lane]]
                    b[i, lane], free[i, lane] = targets[i, batch[lane]], on_face
                    slots[sizes[lane], lane] = i
                    sizes[lane] += on_face
            size = _largest(sizes)
            for i in range(size):
                for lane in range(LANES):
                    slots[i, lane] = slots[i, lane] if i < sizes[lane] else n + i
            _factorise(padded, b, slots, size, factor)
            _substitute(factor, size, sum_to_one, multiplier, packed)
            alpha.fill(0.0)
            for i in range(size):
                for lane in range(LANES):
                    alpha[slots[i, lane], lane] = packed[i, lane]
            _check(gram, b, free, multiplier, alpha, push, lowest, strongest)

            in_blocks = round_number < block_rounds
            for i in range(n):
                for lane in range(count):
                    stays = (free[i, lane] > 0) & (alpha[i, lane] >= -NEGLIGIBLE)
                    chosen = (lowest[lane] >= -NEGLIGIBLE) & (push[i, lane] == strongest[lane])
                    face[i, batch[lane]] = stays | ((push[i, lane] > tolerance) & (in_blocks | chosen))
            for lane in range(count):
                if lowest[lane] >= -NEGLIGIBLE and strongest[lane] <= tolerance and np.isfinite(multiplier[lane]):
                    for i in range(n):
                        abundances[i, batch[lane]] = max(alpha[i, lane], 0.0)
                else:
                    pending[remaining] = batch[lane]
                    remaining += 1
    return remaining


@kernel
def _largest(sizes: Ints) -> int:
    largest = 0
    for size in sizes:
        largest = max(largest, size)
    return largest


@kernel
def _factorise(padded: Floats, b: Floats, slots: Ints, size: int, factor: Floats) -> None:
    """Cholesky-factorise each lane's face of G, with reciprocals on the diagonal.

    Two further rows carry b and a vector of ones, and so come out forward-substituted.
    """
    n = len(padded) // 2
    entry = np.empty(LANES)
    for i in range(size + 2):
        for j in range(min(i + 1, size)):
            if i < size:
                for lane in range(LANES):
                    entry[lane] = padded[slots[i, lane], slots[j, lane]]
            elif i == size:
                for lane in range(LANES):
                    entry[lane] = b[slots[j, lane], lane]
            else:
                for lane in range(LANES):
                    entry[lane] = slots[j, lane] < n
            for k in range(j):
                for lane in range(LANES):
                    entry[lane] -= factor[i, k, lane] * factor[j, k, lane]
            if i == j:
                for lane in range(LANES):
                    factor[i, i, lane] = 1 / np.sqrt(entry[lane])
            else:
                for lane in range(LANES):
                    factor[i, j, lane] = entry[lane] * factor[j, j, lane]


@kernel
def _substitute(factor: Floats, size: int, sum_to_one: bool, multiplier: Floats, alpha: Floats) -> None:
    """Solve Gα = b + λ1 on each lane's face, with λ making the sum one where that is asked for."""
    entry = np.zeros(LANES)
    multiplier.fill(1.0)
    for i in range(size):
        for lane in range(LANES):
            multiplier[lane] -= factor[size, i, lane] * factor[size + 1, i, lane]
            entry[lane] += factor[size + 1, i, lane] ** 2
    for lane in range(LANES):
        multiplier[lane] = multiplier[lane] / entry[lane] if sum_to_one else 0.0
    for i in range(size - 1, -1, -1):
        for lane in range(LANES):
            entry[lane] = factor[size, i, lane] + multiplier[lane] * factor[size + 1, i, lane]
        for j in range(i + 1, size):
            for lane in range(LANES):
                entry[lane] -= factor[j, i, lane] * alpha[j, lane]
        for lane in range(LANES):
            alpha[i, lane] = entry[lane] * factor[i, i, lane]


@kernel
def _check(
    gram: Floats,
    b: Floats,
    free: Floats,
    multiplier: Floats,
    alpha: Floats,
    push: Floats,
    lowest: Floats,
    strongest: Floats,
) -> None:
    """Measure the KKT conditions: the lowest abundance, and how much each absent material would help."""
    n = len(gram)
    entry = np.empty(LANES)
    for lane in range(LANES):
        lowest[lane] = strongest[lane] = 0.0
    for i in range(n):
        for lane in range(LANES):
            entry[lane] = b[i, lane] + multiplier[lane]
        for j in range(0, n, 2):  # two terms for each load and store of the entry
            first, second = gram[i, j], gram[i, j + 1] if j + 1 < n else 0.0
            for lane in range(LANES):
                entry[lane] -= first * alpha[j, lane] + second * alpha[j + 1, lane]
        for lane in range(LANES):
            push[i, lane] = entry[lane] * (1 - free[i, lane])
            strongest[lane] = max(strongest[lane], push[i, lane])
            lowest[lane] = min(lowest[lane], alpha[i, lane])
