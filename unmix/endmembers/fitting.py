"""How well some vertices explain some points."""

import numpy as np

from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats


def distances(vertices: Floats, points: Floats, sum_to_one: bool) -> Floats:
    """From each of (d, pixels) points to its best mixture of (n, d) vertices."""
    return np.asarray(np.linalg.norm(fit_mixtures(vertices, points.T, sum_to_one)[1], axis=1))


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
