"""Choosing among many runs of VCA by how well each explains the scene."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.endmembers.cloud import Cloud, most_extreme
from unmix.endmembers.pure_pixels import largest_simplex
from unmix.endmembers.vca import affine, pick_vertices, projective
from unmix.kernels.least_squares import LeastSquares
from unmix.scene.noise import overall_noise

SPARE_AXES = 8
SMALL_GROUP = 5
LARGE_GROUP_SHARE = 0.01
UNUSUAL_PROBES, COMMON_PROBES = 400, 2500


@dataclass(frozen=True, eq=False)
class Candidate:
    members: list[Ints]
    vertices: Floats
    score: float
    """The mean distance of a pixel from its fit, as the geometric mean for fixed and free brightness."""
    squared_error: float
    """Likewise for the squared distance, which heeds small, distinct areas more."""
    support: float
    """The share of the pixels in the smallest group of members."""

    @cached_property
    def distinctness(self) -> Floats:
        """Each vertex's distance from mixtures of the others. Brightness is fixed, so dark water is distinct."""
        if len(self.vertices) == 1:
            return np.ones(1)
        others = (np.delete(self.vertices, index, axis=0) for index in range(len(self.vertices)))
        return np.concatenate(
            [distances(rest, own[:, None], True) for rest, own in zip(others, self.vertices, strict=True)]
        )

    @property
    def cost(self) -> float:
        """The squared error, raised where an endmember is little more than a variant, or a few odd pixels.

        Error alone would rather describe a large field twice than a small target once, and would rather
        chase a glinting roof than keep a road.
        """
        distinct = max(self.distinctness.min(), 1e-300)
        return float(self.squared_error / distinct**0.25 / min(self.support / LARGE_GROUP_SHARE, 1) ** 0.1)


class Subspace:
    """The cloud in its signal subspace. Outside it lies only noise, which a spare endmember could exploit."""

    def __init__(self, cloud: Cloud, count: int) -> None:
        self.cloud, self.count = cloud, count
        size = max(count, min(cloud.signal_rank, count + SPARE_AXES))
        self.axes = cloud.axes[1][:size]
        self.points = self.axes @ cloud.pixels.T
        # A few pixels stand for the bulk, and the unusual ones stand for themselves.
        strength = np.maximum(cloud.axes[0][:size], 1e-12 * cloud.axes[0][0] + 1e-300)
        is_common = np.ones(len(cloud), bool)
        is_common[unusual := most_extreme(1 / strength @ self.points**2, UNUSUAL_PROBES)] = False
        common = np.random.default_rng(0).permutation(np.flatnonzero(is_common))[:COMMON_PROBES]
        self._probes = self.points.take(np.concatenate([unusual, common]), axis=1)
        votes = np.repeat([1, is_common.sum() / max(len(common), 1)], [len(unusual), len(common)])
        self._votes = votes / len(cloud)
        self.noise = overall_noise(cloud.noise)

    def candidate(self, members: list[Ints]) -> Candidate:
        vertices = np.array([self.points[:, group].mean(axis=1) for group in members])
        fixed, free = (np.hypot(distances(vertices, self._probes, sums), self.noise) for sums in (True, False))
        score = np.sqrt((self._votes @ fixed) * (self._votes @ free))
        squared_error = np.sqrt((self._votes @ fixed**2) * (self._votes @ free**2))
        return Candidate(
            members, vertices, float(score), float(squared_error), min(map(len, members)) / len(self.cloud)
        )

    def starts(self, random: np.random.Generator, rounds: int) -> list[Candidate]:
        """The largest simplex of pixels, then runs of VCA with both projections and three group sizes."""
        size = len(self.cloud)
        groups = {1, min(SMALL_GROUP, size // (4 * self.count)), int(min(LARGE_GROUP_SHARE, 0.25 / self.count) * size)}
        flat = affine(self.cloud, self.count)
        runs = {(0, frozenset[int]()): list(largest_simplex(flat)[:, None])}
        for points in (flat, projective(self.cloud, self.count)):
            for group in sorted(groups - {0}):
                for _ in range(rounds if group > 1 else 1):
                    members = pick_vertices(points, random, group)
                    runs[group, frozenset(int(chosen[0]) for chosen in members)] = members
        return [self.candidate(members) for members in runs.values()]


def fit(vertices: Floats, points: Floats, sum_to_one: bool) -> Floats:
    """The best weights for (d, pixels) points."""
    solver = LeastSquares(vertices, sum_to_one)
    return solver.solve(solver.basis @ points - (solver.basis @ solver.centre)[:, None])


def distances(vertices: Floats, points: Floats, sum_to_one: bool) -> Floats:
    misfit = points - vertices.T @ fit(vertices, points, sum_to_one)
    return np.asarray(np.sqrt(np.einsum("ij,ij->j", misfit, misfit)))
