"""Exact least squares over the simplex or the non-negative cone, for many pixels at once."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.kernels.active_set import solve_by_active_set
from unmix.kernels.faces import finish_on_faces
from unmix.kernels.multiplicative import multiplicative_steps
from unmix.kernels.pivoting import guess_faces
from unmix.kernels.products import column_sums, product, squared_lengths

START_FLOOR = 1e-3
WARM_STEPS = 1  # more leave the number of face solves as it is
BLOCK_ROUNDS = 6
PIVOTS_FROM = 13  # materials; with fewer, solving on a face is cheap enough to repeat
WORST_CONDITION = 1e9  # beyond it, the Gram matrix loses the abundances' seventh digit


class LeastSquares:
    """Minimises ‖r − Mᵀα‖² over α ≥ 0, with or without Σα = 1.

    Only a pixel's coordinates in the span of the spectra matter: ``basis · (r − centre)``. So the bands are
    read once, and all else happens in at most n dimensions.
    """

    def __init__(self, spectra: Floats, sum_to_one: bool, sparse: bool = False) -> None:
        """``sparse`` says that a pixel holds few of the spectra, which favours adding them one by one."""
        count, bands = spectra.shape
        self.sum_to_one, self.sparse = sum_to_one, sparse
        self.centre = spectra.mean(axis=0) if sum_to_one else np.zeros(bands)
        _, singular, axes = np.linalg.svd(spectra - self.centre, full_matrices=False)
        rank = count - sum_to_one
        self.basis = axes[: max(rank, 1)]
        self.vertices = (spectra - self.centre) @ self.basis.T
        singular = singular[:rank]
        # Closer than this, spectra differ by no more than the rounding of their own values.
        resolution = 1e-13 * np.linalg.norm(spectra)
        self.independent = len(singular) == rank and bool((singular > resolution).all())

        self._gram = self.vertices @ self.vertices.T
        self._on_faces = False
        if self.independent and rank:
            self._on_faces = (singular[0] / singular[-1]) ** 2 < WORST_CONDITION
            self._tolerance = 1e-9 * singular[-1] ** 2
            self._unconstrained = np.linalg.pinv(self.vertices.T)
            self._inverse = self._unconstrained @ self._unconstrained.T
            # Under the sum constraint a constant in G changes no solution, and makes G definite.
            self._definite = self._gram + sum_to_one * np.mean(singular**2) / count

    def solve(self, coordinates: Floats) -> Floats:
        """The optimal (n, pixels) weights for (d, pixels) coordinates."""
        count, pixels = len(self.vertices), coordinates.shape[1]
        if count == 1 and self.sum_to_one:
            return np.ones((1, pixels))
        coordinates = np.ascontiguousarray(coordinates)
        weights: Floats = np.empty((count, pixels))
        pending = np.arange(pixels)
        if self._on_faces:
            targets = product(self.vertices, coordinates)
            if self.sparse:
                gains = targets - np.diag(self._gram)[:, None] / 2
                face = gains == gains.max(axis=0)  # the nearest spectrum alone
            else:
                weights = product(self._unconstrained, coordinates)
                weights += self.sum_to_one / count
                face = weights >= 0
                pending = np.flatnonzero(~face.all(axis=0))  # for the rest, that was the optimum
                if count >= PIVOTS_FROM:
                    guess_faces(self._inverse, weights, pending, face)
                elif self.sum_to_one:
                    multiplicative_steps(self._gram, targets, START_FLOOR, WARM_STEPS, pending, weights, face)
            rounds = (0 if self.sparse else BLOCK_ROUNDS), BLOCK_ROUNDS + 2 * count
            left = finish_on_faces(
                self._definite, targets, self.sum_to_one, self._tolerance, *rounds, face, weights, pending
            )
            pending = pending[:left]
        if len(pending):
            solve_by_active_set(self.vertices, coordinates, self.sum_to_one, pending, weights)
        if self.sum_to_one:
            weights /= column_sums(weights)
        return weights

    def iterate(self, coordinates: Floats, steps: int) -> Floats:
        """The paper's update alone, from a uniform start."""
        targets = product(self.vertices, coordinates)
        weights, every = np.ones(targets.shape), np.arange(targets.shape[1])
        multiplicative_steps(self._gram, targets, 0.0, steps, every, weights, np.empty(weights.shape, bool))
        return weights

    def fitted(self, weights: Floats) -> Floats:
        """The coordinates of the mixtures."""
        return product(self.vertices.T, weights)

    def squared_errors(self, coordinates: Floats, energy: Floats, weights: Floats) -> Floats:
        """‖r − Mᵀα‖²: what lies outside the span, plus the misfit within it."""
        outside = np.maximum(energy - squared_lengths(coordinates), 0)
        return outside + squared_lengths(coordinates - self.fitted(weights))
