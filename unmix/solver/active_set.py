"""Lawson and Hanson's non-negative least squares, one pixel at a time.

It works on an orthogonal factorisation and not on the Gram matrix, so it keeps its accuracy on spectra that
are nearly or wholly dependent. Every step lowers the error, so it must end.
"""

import numpy as np

from unmix.kernels.compiler import kernel
from unmix.utils.arrays import Floats, Ints

ROUNDING = 2e-15


@kernel
def solve_by_active_set(
    vertices: Floats, coordinates: Floats, sum_to_one: bool, pending: Ints, abundances: Floats
) -> None:
    """Fit the pending columns of (d, pixels) coordinates with (n, d) vertices, into (n, pixels) abundances.

    Each pixel starts from the face on which those are positive.

    With the sum constraint, the non-negative u that minimises ‖Σuᵢ(vᵢ − y)‖² + w²(Σuᵢ − 1)² is, for any w,
    the constrained optimum times a number. So one method serves both problems.
    """
    n, d = vertices.shape
    size = (d + 32) // 32 * 32  # room for the constraint's row, in whole vectors
    columns, target = np.zeros((n, size)), np.zeros(size)
    weights = np.zeros(n)
    most = min(n, d + sum_to_one)  # vertices on a face, which then spans all that they can
    work = (
        np.zeros((most + 1, size)),
        np.zeros((most, most)),
        np.zeros((4, n + 1)),
        np.zeros(n + 1, np.int64),
    )
    for i in range(n):
        for k in range(d):
            columns[i, k] = vertices[i, k]
    for pixel in pending:
        for k in range(d):
            target[k] = coordinates[k, pixel]
        if sum_to_one:
            spread = 0.0
            for i in range(n):
                for k in range(d):
                    columns[i, k] = vertices[i, k] - target[k]
                    spread += columns[i, k] ** 2
            target.fill(0.0)
            target[d] = np.sqrt(spread / n) if spread > 0 else 1.0
            for i in range(n):
                columns[i, d] = target[d]
        for i in range(n):
            weights[i] = abundances[i, pixel]
        _non_negative(columns, target, weights, work)
        total = 0.0
        for i in range(n):
            total += weights[i]
        for i in range(n):
            abundances[i, pixel] = weights[i] / total if sum_to_one else weights[i]


@kernel
def _non_negative(columns: Floats, target: Floats, weights: Floats, work: tuple[Floats, Floats, Floats, Ints]) -> None:
    n, size = columns.shape
    axes, triangle, vectors, active = work
    along, trial, barred, lengths = vectors[0], vectors[1], vectors[2], vectors[3]
    most = len(triangle)
    residual = axes[most]
    count = 0
    for i in range(n):
        is_guessed = weights[i] > 0 and count < most
        weights[i] = barred[i] = 0.0
        lengths[i] = np.sqrt(_dot(columns, i, columns, i))
        if is_guessed:
            _orthogonalise(columns, target, i, count, axes, triangle, along)
            if triangle[count, count] > 50 * ROUNDING * lengths[i]:
                active[count], weights[i] = i, 1.0
                count += 1
    for _ in range(30 * n):
        while count:
            reach, blocking = 1.0, -1
            for a in range(count - 1, -1, -1):
                value = along[a]
                for later in range(a + 1, count):
                    value -= triangle[a, later] * trial[later]
                trial[a] = value / triangle[a, a]
                now = weights[active[a]]
                if trial[a] <= 0 and now <= reach * (now - trial[a]):
                    reach, blocking = (now / (now - trial[a]) if now > 0 else 0.0), a
            kept = 0
            for a in range(count):
                i = active[a]
                weights[i] = 0.0 if a == blocking else max((1 - reach) * weights[i] + reach * trial[a], 0.0)
                if weights[i] > 0:
                    active[kept] = i
                    if kept != a:
                        _orthogonalise(columns, target, i, kept, axes, triangle, along)
                    kept += 1
            if kept == count:
                break
            count = kept
        if count == most:
            return
        for k in range(size):
            residual[k] = target[k]
        for _ in range(2):  # twice, so that even a tiny residual is orthogonal to the face
            for a in range(count):
                _remove(axes, most, a)
        entering, strongest = -1, ROUNDING * np.sqrt(_dot(axes, most, axes, most))
        for i in range(n):
            if weights[i] == 0 and barred[i] == 0 and lengths[i] > 0:
                pull = _dot(columns, i, axes, most) / lengths[i]
                if pull > strongest:
                    entering, strongest = i, pull
        if entering < 0:
            return
        active[count] = entering
        _orthogonalise(columns, target, entering, count, axes, triangle, along)
        if triangle[count, count] <= 50 * ROUNDING * lengths[entering] or not along[count] > 0:
            barred[entering] = 1.0  # the face spans it already
        else:
            barred.fill(0.0)
            count += 1


@kernel
def _orthogonalise(
    columns: Floats, target: Floats, column: int, slot: int, axes: Floats, triangle: Floats, along: Floats
) -> None:
    """Make a column the face's axis number ``slot``, by Gram–Schmidt applied twice."""
    size = len(target)
    for k in range(size):
        axes[slot, k] = columns[column, k]
    for a in range(slot):
        triangle[a, slot] = _remove(axes, slot, a)
    for a in range(slot):
        triangle[a, slot] += _remove(axes, slot, a)
    length = np.sqrt(_dot(axes, slot, axes, slot))
    triangle[slot, slot] = length
    total = 0.0
    for k in range(size):
        axes[slot, k] /= length
        total += axes[slot, k] * target[k]
    along[slot] = total


@kernel
def _remove(axes: Floats, row: int, axis: int) -> float:
    share = _dot(axes, row, axes, axis)
    for k in range(axes.shape[1]):
        axes[row, k] -= share * axes[axis, k]
    return share


@kernel
def _dot(first: Floats, i: int, second: Floats, j: int) -> float:
    total = 0.0
    for k in range(first.shape[1]):
        total += first[i, k] * second[j, k]
    return total
