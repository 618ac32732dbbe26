"""How well some vertices explain some points."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.least_squares import LeastSquares


def fit(vertices: Floats, points: Floats, sum_to_one: bool) -> Floats:
    """The best weights of (n, d) vertices for (d, pixels) points."""
    solver = LeastSquares(vertices, sum_to_one)
    return solver.solve(solver.basis @ points - (solver.basis @ solver.centre)[:, None])


def distances(vertices: Floats, points: Floats, sum_to_one: bool) -> Floats:
    misfit = points - vertices.T @ fit(vertices, points, sum_to_one)
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", misfit, misfit)))


def distances_from_others(vertices: Floats, sum_to_one: bool) -> Floats:
    """How far each vertex is from the best mixture of the others."""
    others = (np.delete(vertices, index, axis=0) for index in range(len(vertices)))
    return np.concatenate(
        [distances(rest, own[:, None], sum_to_one) for rest, own in zip(others, vertices, strict=True)]
    )


def least_needed(vertices: Floats, points: Floats) -> int:
    """The vertex without which weights that sum to one fit the points best."""
    others = (np.delete(vertices, index, axis=0) for index in range(len(vertices)))
    return int(np.argmin([distances(rest, points, sum_to_one=True).mean() for rest in others]))
