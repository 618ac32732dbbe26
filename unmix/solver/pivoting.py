"""The solver for more materials: solve exactly on a face, check the KKT conditions, and exchange the offenders."""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.kernels.lanes import LANES, as_bits, gather, lanes_in, load, repeated, store, where, workspace
from unmix.utils.arrays import Bools, Floats, Ints

NEGLIGIBLE = 1e-10  # a weight this far below zero is rounding
BLOCK_ROUNDS = 6


def solve_by_pivoting(gram: Floats, targets: Floats, sum_to_one: bool, tolerance: float, weights: Floats) -> Ints:
    """Minimise αᵀGα/2 − bᵀα over α ≥ 0, from the faces on which (n, pixels) ``weights`` are positive.

    The first rounds exchange all offenders at once. The others drop the negative materials or, if
    there are none, add the most wanted. Returns the pixels that are not finished.
    """
    count = len(gram)
    unfinished, room = np.zeros(weights.shape[1], bool), workspace(9 * count + count * count // 2)
    _exchange(gram, targets, sum_to_one, tolerance, weights, unfinished, room)
    return np.flatnonzero(unfinished)


@kernel
def _exchange(
    gram: Floats,
    targets: Floats,
    sum_to_one: bool,
    tolerance: float,
    weights: Floats,
    unfinished: Bools,
    room: Floats,
) -> None:
    n, pixels = weights.shape
    zero, one = repeated(0), repeated(1)
    # For each material: b, its weight, its place on the face or −1, and how much it would help if it is not there.
    b, alpha, place, push = lanes_in(room, 0), lanes_in(room, n), lanes_in(room, 2 * n), lanes_in(room, 3 * n)
    # For each place on the face: its material, and the two right-hand sides b and 1.
    material, solution, ones = lanes_in(room, 4 * n), lanes_in(room, 5 * n), lanes_in(room, 6 * n)
    # G = LDLᵀ on the face. L's rows follow each other, with 1 / D on the diagonal, and `scaled` is a row of LD.
    scaled, factor = lanes_in(room, 7 * n), lanes_in(room, 8 * n)

    for first in range(0, pixels, LANES):
        count = zero
        for i in range(n):
            b[i], is_on = load(targets, i, first), load(weights, i, first) > 0
            place[i] = where(is_on, count, -1)
            count += where(is_on, 1, 0)

        for round_number in range(BLOCK_ROUNDS + 2 * n):
            # Factorise and substitute forwards, a row at a time. A smaller face is padded with the identity.
            size = row = 0
            numerator, denominator = one, zero
            while as_bits(count > size):
                own = target = zero
                for i in range(size, n):
                    own, target = where(place[i] == size, i, own), where(place[i] == size, b[i], target)
                material[size], is_used = own, count > size
                unit, pivot = where(is_used, 1, 0), where(is_used, gather(gram, own * (n + 1)), 1)
                above = 0
                for j in range(size):
                    entry = where(is_used, gather(gram, own * n + material[j]), 0)
                    for k in range(j):
                        entry -= scaled[k] * factor[above + k]
                    scaled[j], factor[row + j] = entry, entry * factor[above + j]
                    pivot -= entry * factor[row + j]
                    target -= entry * solution[j]
                    unit -= entry * ones[j]
                    above += j + 1
                factor[row + size] = 1 / pivot
                solution[size], ones[size] = target * factor[row + size], unit * factor[row + size]
                numerator -= unit * solution[size]
                denominator += unit * ones[size]
                size += 1
                row += size

            # Solve Gα = b + λ1, with λ making the sum one where that is asked for.
            multiplier = numerator / denominator if sum_to_one else zero
            for k in range(size):
                solution[k] += multiplier * ones[k]
            lowest = strongest = zero
            for k in range(size - 1, -1, -1):
                row -= k + 1
                entry = solution[k]
                lowest = min(lowest, entry)
                for j in range(k):
                    solution[j] -= factor[row + j] * entry
            for i in range(n):
                entry = zero
                for k in range(min(size, i + 1)):
                    entry = where(place[i] == k, solution[k], entry)
                alpha[i] = entry

            for i in range(n):
                entry = b[i] + multiplier
                for j in range(n):
                    entry -= gram[i, j] * alpha[j]
                push[i] = where(place[i] >= 0, 0, entry)
                strongest = max(strongest, push[i])
            is_feasible = lowest >= -NEGLIGIBLE
            finished = as_bits(is_feasible & (tolerance >= strongest) & (0 * multiplier == 0))  # λ must be finite
            if finished == 2**LANES - 1:
                break
            count, least_push = zero, zero if round_number < BLOCK_ROUNDS else where(is_feasible, strongest, np.inf)
            for i in range(n):
                stays = (place[i] >= 0) & (alpha[i] >= -NEGLIGIBLE)
                is_on = stays | ((push[i] > tolerance) & (push[i] >= least_push))
                place[i] = where(is_on, count, -1)
                count += where(is_on, 1, 0)

        for i in range(n):
            store(weights, i, first, max(alpha[i], 0))
        for lane in range(min(LANES, pixels - first)):
            unfinished[first + lane] = not finished >> lane & 1
