"""Solve by Lawson and Hanson's non-negative least squares, one pixel at a time.

The method works on an orthogonal factorisation and not on the Gram matrix, so it keeps its accuracy on spectra that
are nearly or wholly dependent. Every step lowers the error, so it must end.

The vectors of the materials on the current face are kept factorised as QR, in these arrays:

- ``face`` lists the materials, each in a *slot*.
- ``axes`` has the orthonormal rows of Qᵀ, one for each slot. Its last row is for the residual.
- ``triangle`` is R.
- ``projections`` are the target's coordinates along the axes.
"""

import numpy as np

from unmix.kernels.compiler import inlined, kernel, kernel_without_allocation
from unmix.utils.arrays import Floats, Ints

ROUNDING = 2e-15  # the relative error of a dot product
SPANNED = 50 * ROUNDING  # of a vector's length. If less of it lies outside the face's span, that is rounding.
MOST_STEPS_PER_MATERIAL = 30
PADDING = 32  # vectors are padded to a multiple of this, so that the loops over them run on whole SIMD registers


@kernel
def solve_by_active_set(
    vertices: Floats, coordinates: Floats, sum_to_one: bool, pending: Ints, weights: Floats
) -> None:
    """Fit the ``pending`` columns of (d, pixels) coordinates with (n, d) vertices.

    Each pixel starts from the face on which its (n, pixels) ``weights`` are positive. They are overwritten with the
    result.

    With the sum constraint, the non-negative u that minimises ‖Σuᵢ(vᵢ − y)‖² + w²(Σuᵢ − 1)² is, for any w,
    the constrained optimum times a number. So one method serves both problems.
    """
    n, d = vertices.shape
    length = (d + PADDING) // PADDING * PADDING  # at least d + 1, for the sum constraint's entry
    vectors = np.zeros((n, length))
    target = np.zeros(length)
    amounts = np.zeros(n)
    most_slots = min(n, d + sum_to_one)  # a face of so many vertices spans all that they can
    axes = np.zeros((most_slots + 1, length))
    triangle = np.zeros((most_slots, most_slots))
    scratch = np.zeros((4, n + 1))
    face = np.zeros(n + 1, np.int64)
    for i in range(n):
        for k in range(d):
            vectors[i, k] = vertices[i, k]

    for pixel in pending:
        for k in range(d):
            target[k] = coordinates[k, pixel]
        if sum_to_one:
            _build_in_sum_constraint(vertices, vectors, target)
        for i in range(n):
            amounts[i] = weights[i, pixel]
        _solve_non_negative(vectors, target, amounts, face, axes, triangle, scratch)
        total = 0.0
        for i in range(n):
            total += amounts[i]
        for i in range(n):
            weights[i, pixel] = amounts[i] / total if sum_to_one else amounts[i]


@inlined
def _build_in_sum_constraint(vertices: Floats, vectors: Floats, target: Floats) -> None:
    """Replace the vectors by (vᵢ − y, w), and the target y by (0, w). Here w is the RMS distance from y to the vᵢ."""
    n, d = vertices.shape
    squared_distances = 0.0
    for i in range(n):
        for k in range(d):
            vectors[i, k] = vertices[i, k] - target[k]
            squared_distances += vectors[i, k] ** 2
    target.fill(0.0)
    target[d] = np.sqrt(squared_distances / n) if squared_distances > 0 else 1.0
    for i in range(n):
        vectors[i, d] = target[d]


@kernel_without_allocation
def _solve_non_negative(
    vectors: Floats, target: Floats, amounts: Floats, face: Ints, axes: Floats, triangle: Floats, scratch: Floats
) -> None:
    """Fit the target with non-negative ``amounts`` of the vectors, starting from those whose amounts are positive."""
    n = len(vectors)
    most_slots = len(triangle)
    projections = scratch[0]
    trial = scratch[1]  # for each slot, its amount at the face's optimum, which may be negative
    is_barred = scratch[2]  # 1 for a material that cannot improve the current face
    lengths = scratch[3]

    # Build the first face from the guess, without any vector that those before it span.
    size = 0
    for i in range(n):
        is_guessed = amounts[i] > 0 and size < most_slots
        amounts[i] = 0.0
        is_barred[i] = 0.0
        lengths[i] = np.sqrt(_dot(vectors, i, vectors, i))
        if is_guessed:
            _orthogonalise(vectors, target, i, size, axes, triangle, projections)
            if triangle[size, size] > SPANNED * lengths[i]:
                face[size] = i
                amounts[i] = 1.0
                size += 1

    for _ in range(MOST_STEPS_PER_MATERIAL * n):
        # Move towards the face's optimum, and drop each material that reaches zero on the way.
        while size:
            reach, blocking_slot = _solve_on_face(size, face, triangle, projections, amounts, trial)
            kept = 0
            for slot in range(size):
                i = face[slot]
                if slot == blocking_slot:
                    amounts[i] = 0.0
                else:
                    amounts[i] = max((1 - reach) * amounts[i] + reach * trial[slot], 0.0)
                if amounts[i] > 0:
                    face[kept] = i
                    if kept != slot:
                        _orthogonalise(vectors, target, i, kept, axes, triangle, projections)
                    kept += 1
            if kept == size:
                break
            size = kept
        if size == most_slots:
            return

        # Add the material that would lower the error fastest.
        entering = _strongest_pull(vectors, target, size, axes, amounts, is_barred, lengths)
        if entering < 0:
            return
        face[size] = entering
        _orthogonalise(vectors, target, entering, size, axes, triangle, projections)
        if triangle[size, size] <= SPANNED * lengths[entering] or not projections[size] > 0:
            is_barred[entering] = 1.0  # the face spans it already
        else:
            is_barred.fill(0.0)
            size += 1


@inlined
def _solve_on_face(
    size: int, face: Ints, triangle: Floats, projections: Floats, amounts: Floats, trial: Floats
) -> tuple[float, int]:
    """Fill ``trial`` with the optimum on the face, by back substitution.

    Return the share of the way to it at which the first amount reaches zero, and that amount's slot; or else 1 and −1.
    """
    reach = 1.0
    blocking_slot = -1
    for slot in range(size - 1, -1, -1):
        remainder = projections[slot]
        for later in range(slot + 1, size):
            remainder -= triangle[slot, later] * trial[later]
        trial[slot] = remainder / triangle[slot, slot]
        amount = amounts[face[slot]]
        if trial[slot] <= 0 and amount <= reach * (amount - trial[slot]):
            reach = amount / (amount - trial[slot]) if amount > 0 else 0.0
            blocking_slot = slot
    return reach, blocking_slot


@inlined
def _strongest_pull(
    vectors: Floats, target: Floats, size: int, axes: Floats, amounts: Floats, is_barred: Floats, lengths: Floats
) -> int:
    """Return the material off the face whose vector points most along the residual, or −1 if none does."""
    residual_row = len(axes) - 1
    for k in range(vectors.shape[1]):
        axes[residual_row, k] = target[k]
    for _ in range(2):  # twice, so that even a tiny residual is orthogonal to the face
        for slot in range(size):
            _remove_component(axes, residual_row, slot)

    material = -1
    strongest = ROUNDING * np.sqrt(_dot(axes, residual_row, axes, residual_row))
    for i in range(len(vectors)):
        if amounts[i] == 0 and is_barred[i] == 0 and lengths[i] > 0:
            pull = _dot(vectors, i, axes, residual_row) / lengths[i]
            if pull > strongest:
                material = i
                strongest = pull
    return material


@kernel
def _orthogonalise(
    vectors: Floats, target: Floats, material: int, slot: int, axes: Floats, triangle: Floats, projections: Floats
) -> None:
    """Put a material's vector into a slot of the factorisation, by Gram–Schmidt applied twice."""
    for k in range(len(target)):
        axes[slot, k] = vectors[material, k]
    for earlier in range(slot):
        triangle[earlier, slot] = _remove_component(axes, slot, earlier)
    for earlier in range(slot):
        triangle[earlier, slot] += _remove_component(axes, slot, earlier)
    length = np.sqrt(_dot(axes, slot, axes, slot))
    triangle[slot, slot] = length
    projection = 0.0
    for k in range(len(target)):
        axes[slot, k] /= length
        projection += axes[slot, k] * target[k]
    projections[slot] = projection


@kernel
def _remove_component(axes: Floats, row: int, axis: int) -> float:
    """Subtract from one row its component along another, which has unit length. Return the component's size."""
    component = _dot(axes, row, axes, axis)
    for k in range(axes.shape[1]):
        axes[row, k] -= component * axes[axis, k]
    return component


@kernel
def _dot(first: Floats, i: int, second: Floats, j: int) -> float:
    """Return the dot product of row i of one array and row j of another."""
    total = 0.0
    for k in range(first.shape[1]):
        total += first[i, k] * second[j, k]
    return total
