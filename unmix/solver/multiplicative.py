"""The solver for few materials: the multiplicative update of Chen, Richard, Lantéri, Theys and Honeine.

With the gradient g = Gα − b, their update (12) moves along α ∘ r, where r = αᵀg − g. That keeps the sum of α. Without
the sum constraint r = −g, which is their update (5).
"""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, as_bits, lanes_in, load, repeated, store, where, workspace
from unmix.utils.arrays import Bools, Floats, Ints

NEGLIGIBLE = 1e-13  # of the weights' sum. Less is what rounding leaves of a weight that has reached zero.
PLAIN_REACH = 0.99  # of the longest step that keeps every weight positive
STEPS_PER_MATERIAL = 4  # about twice what the slowest of 1,000 real pixels takes


def solve_multiplicatively(gram: Floats, targets: Floats, sum_to_one: bool, tolerance: float, weights: Floats) -> Ints:
    """Minimise αᵀGα/2 − bᵀα over α ≥ 0, from (n, pixels) ``weights``. Returns the pixels that are not finished.

    Each direction is conjugate to those since the last step that met a bound, so a face with k free directions takes
    k steps. A pixel is finished when r is within ``tolerance`` of zero for the materials that it has, and not above
    that for the others. This bounds the duality gap, max r, and puts α within √n · tolerance / λmin(G) of the optimum.
    """
    count = len(gram)
    memory = max(count - sum_to_one - 2, 0)  # the start is the optimum, or else lacks a material
    return _run(gram, targets, sum_to_one, STEPS_PER_MATERIAL * count, memory, 1.0, tolerance, weights)


def plain_update(gram: Floats, targets: Floats, steps: int) -> Floats:
    """So many steps of update (12) as it is published, from equal fractions."""
    weights = np.ones(targets.shape)
    _run(gram, targets, True, steps, 0, PLAIN_REACH, 0.0, weights)
    return weights


def _run(
    gram: Floats,
    targets: Floats,
    sum_to_one: bool,
    steps: int,
    memory: int,
    reach: float,
    tolerance: float,
    weights: Floats,
) -> Ints:
    unfinished, room = np.zeros(weights.shape[1], bool), workspace((2 * len(gram) + 1) * (memory + 2))
    _steps(gram, targets, sum_to_one, steps, memory, reach, tolerance, weights, unfinished, room)
    return np.flatnonzero(unfinished)


@kernel
def _steps(
    gram: Floats,
    targets: Floats,
    sum_to_one: bool,
    steps: int,
    memory: int,
    reach: float,
    tolerance: float,
    weights: Floats,
    unfinished: Bools,
    room: Floats,
) -> None:
    n, pixels = weights.shape
    constraint, zero = 1.0 if sum_to_one else 0.0, repeated(0)
    alpha, gradient = lanes_in(room, 0), lanes_in(room, n)
    # The newest direction d and those in the memory each have a slot, with Gd and with 1 / dᵀGd.
    slots = memory + 1
    directions, images = lanes_in(room, 2 * n), lanes_in(room, (2 + slots) * n)
    inverse_curvatures = lanes_in(room, (2 + 2 * slots) * n)

    for first in range(0, pixels, LANES):
        total = zero
        for i in range(n):
            alpha[i] = max(load(weights, i, first), 0)
            total += alpha[i]
        scale = 1 / total if sum_to_one else repeated(1)
        total, level, slot = total * scale, zero, 0
        for i in range(n):
            entry = zero
            for j in range(n):
                entry += gram[i, j] * alpha[j]
            gradient[i] = entry * scale - load(targets, i, first)
        for i in range(n):
            alpha[i] *= scale
            level += alpha[i] * gradient[i]

        for step in range(steps + 1):
            level *= constraint
            present_gap = absent_gap = zero
            for i in range(n):
                r = level - gradient[i]
                present_gap = max(present_gap, where(alpha[i] > 0, max(r, 0 - r), 0))
                absent_gap += where(alpha[i] > 0, 0, max(r, 0))
            is_open = max(present_gap, absent_gap) > tolerance * total
            if not as_bits(is_open) or step == steps:
                break

            # Zero is a fixed point. Once the others have settled, the materials that are wanted come back as they
            # would from any tiny fraction, since the line search has no scale.
            slot = slot + 1 if slot < memory else 0
            new, drift, is_moving = slot * n, zero, present_gap > tolerance * total
            for i in range(n):
                r = level - gradient[i]
                returning = where(alpha[i] > 0, -constraint * absent_gap * alpha[i], max(r, 0))
                directions[new + i] = where(is_moving, alpha[i] * r, returning)
                drift += directions[new + i]
            old = slot
            for _ in range(min(step, memory)):
                old = old - 1 if old else memory
                overlap = drift = zero
                for i in range(n):
                    overlap += directions[new + i] * images[old * n + i]
                overlap *= inverse_curvatures[old]
                for i in range(n):
                    directions[new + i] -= overlap * directions[old * n + i]
                    drift += directions[new + i]
            for i in range(n if sum_to_one else 0):
                directions[new + i] -= drift * alpha[i]  # or rounding would change the sum

            # The exact line search, as far as no weight turns negative.
            slope = curvature = steepest = zero
            for i in range(n):
                entry = zero
                for j in range(n):
                    entry += gram[i, j] * directions[new + j]
                images[new + i] = entry
                slope += directions[new + i] * (level - gradient[i])
                curvature += directions[new + i] * entry
                steepest = min(directions[new + i] / alpha[i], steepest)
            inverse_curvatures[slot] = where(is_open & (curvature > 0), 1 / curvature, 0)
            best, longest = max(slope, 0) * inverse_curvatures[slot], reach / (0 - steepest)
            for old in range(slots):
                inverse_curvatures[old] = where(longest > best, inverse_curvatures[old], 0)
            length, least = min(best, longest), where(is_open, NEGLIGIBLE * total, 0)
            total = level = zero
            for i in range(n):
                moved = alpha[i] + length * directions[new + i]
                alpha[i] = where(moved > least, moved, 0)
                gradient[i] += length * images[new + i]
                total += alpha[i]
                level += alpha[i] * gradient[i]

        for i in range(n):
            store(weights, i, first, alpha[i])
        for lane in range(min(LANES, pixels - first) if as_bits(is_open) else 0):
            unfinished[first + lane] = as_bits(is_open) >> lane & 1
