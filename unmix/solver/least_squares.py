"""Exact least squares over the simplex or the non-negative cone, for many pixels at once."""

from functools import cached_property

import numpy as np

from unmix.kernels.products import column_sums, product, squared_misfit
from unmix.solver.active_set import solve_by_active_set
from unmix.solver.face_guess import guess_exchanged
from unmix.solver.multiplicative import plain_update, solve_multiplicatively
from unmix.solver.pivoting import solve_by_pivoting
from unmix.utils.arrays import Floats, Ints

# These limits only choose the faster way to the same optimum; docs/benchmarks.md has the times.
MOST_MULTIPLICATIVE = {True: 5, False: 3}  # materials, with the sum constraint and without
GUESS_FROM = 11  # materials; with fewer, solving on a face is cheap enough to repeat
MOST_GUESSED = 200  # materials; the Gram matrix of more would cost more than it saves
FIRM = 1000  # times the largest squared length: the weight of the sum constraint in a guess
WORST_CONDITION = 1e9  # beyond it, the Gram matrix loses the abundances' seventh digit

MULTIPLICATIVE, PIVOTING, ACTIVE_SET = "multiplicative", "pivoting", "active-set"


class LeastSquares:
    """Minimises ‖r − Mᵀα‖² over α ≥ 0, with or without Σα = 1.

    Only a pixel's coordinates in the span of the spectra matter: ``basis · (r − centre)``. So the bands are
    read once, and all else happens in at most n dimensions.
    """

    def __init__(self, spectra: Floats, sum_to_one: bool, sparse: bool = False) -> None:
        """``sparse`` says that a pixel holds few of the spectra, which favours adding them one by one."""
        self.spectra, self.sum_to_one, self.sparse = spectra, sum_to_one, sparse
        self.centre = spectra.mean(axis=0) if sum_to_one else np.zeros(spectra.shape[1])
        self.basis = np.linalg.svd(spectra - self.centre, full_matrices=False)[2][: max(len(spectra) - sum_to_one, 1)]

    @cached_property
    def vertices(self) -> Floats:
        """The coordinates of the spectra."""
        return np.asarray((self.spectra - self.centre) @ self.basis.T)

    @cached_property
    def _singular(self) -> Floats:
        return np.asarray(np.linalg.norm(self.vertices, axis=0)[: len(self.spectra) - self.sum_to_one])

    @cached_property
    def independent(self) -> bool:
        resolution = 1e-13 * np.linalg.norm(self.spectra)  # closer than this, spectra differ only by their rounding
        return int(np.sum(self._singular > resolution)) == len(self.spectra) - self.sum_to_one

    @cached_property
    def method(self) -> str:
        """The solver that the pixels go to. Each hands those that it leaves to the next, and the last must end."""
        singular = self._singular
        if not (self.independent and len(singular) and (singular[0] / singular[-1]) ** 2 < WORST_CONDITION):
            return ACTIVE_SET
        return MULTIPLICATIVE if len(self.spectra) <= MOST_MULTIPLICATIVE[self.sum_to_one] else PIVOTING

    @cached_property
    def _gram(self) -> Floats:
        return self.vertices @ self.vertices.T

    @cached_property
    def _unmixer(self) -> Floats:
        return np.linalg.pinv(self.vertices.T)

    @property
    def _tolerance(self) -> float:
        return float(1e-9 * self._singular[-1] ** 2)

    def solve(self, coordinates: Floats) -> Floats:
        """The optimal (n, pixels) weights for (d, pixels) coordinates."""
        count, pixels = len(self.vertices), coordinates.shape[1]
        if count == 1 and self.sum_to_one:
            return np.ones((1, pixels))
        coordinates = np.ascontiguousarray(coordinates, np.float64)
        weights: Floats
        left: Ints
        if self.method == ACTIVE_SET:
            weights, left = np.zeros((count, pixels)), np.arange(pixels)
            if GUESS_FROM <= count <= MOST_GUESSED:
                weights = self._face_by_adding(product(self.vertices, coordinates))
        elif self.method == PIVOTING:
            weights, left = self.by_pivoting(coordinates)
        else:
            weights, left = self.by_multiplying(coordinates)
            if len(left):
                weights[:, left], still_left = self.by_pivoting(coordinates[:, left])
                left = left[still_left]
        if len(left):
            solve_by_active_set(self.vertices, coordinates, self.sum_to_one, left, weights)
        return weights

    def weights_of(self, values: Floats) -> Floats:
        """The optimal (pixels, n) weights for (pixels, bands) values."""
        return self.solve(self.basis @ values.T - (self.basis @ self.centre)[:, None]).T

    def by_multiplying(self, coordinates: Floats) -> tuple[Floats, Ints]:
        """The weights from the multiplicative update alone, and the pixels that it has not finished."""
        targets, weights = product(self.vertices, coordinates), self._unconstrained(coordinates)
        return weights, solve_multiplicatively(self._gram, targets, self.sum_to_one, self._tolerance, weights)

    def by_pivoting(self, coordinates: Floats) -> tuple[Floats, Ints]:
        """The same from pivoting alone."""
        targets = product(self.vertices, coordinates)
        if len(targets) < GUESS_FROM:
            weights = self._unconstrained(coordinates)
        elif self.sparse:
            weights = self._face_by_adding(targets)
        else:
            inverse = self._unmixer @ self._unmixer.T
            weights = 1 - guess_exchanged(inverse, self._unconstrained(coordinates), 2 * len(inverse))
        # Under the sum constraint a constant in G changes no solution, and makes G definite.
        definite = self._gram + self.sum_to_one * np.mean(self._singular**2) / len(weights)
        left = solve_by_pivoting(definite, targets, self.sum_to_one, self._tolerance, weights)
        if self.sum_to_one:
            weights /= np.maximum(column_sums(weights), 1e-300)
        return weights, left

    def _face_by_adding(self, targets: Floats) -> Floats:
        firmness = self.sum_to_one * FIRM * self._gram.max()
        return guess_exchanged(self._gram + firmness, -firmness - targets, 3 * min(self.vertices.shape))

    def _unconstrained(self, coordinates: Floats) -> Floats:
        return product(self._unmixer, coordinates, self.sum_to_one / len(self.vertices))

    def iterate(self, coordinates: Floats, steps: int) -> Floats:
        """The paper's update as it is published, from a uniform start."""
        return plain_update(self._gram, product(self.vertices, coordinates), steps)

    def fitted(self, weights: Floats) -> Floats:
        """The coordinates of the mixtures."""
        return product(self.vertices.T, weights)

    def squared_errors(self, coordinates: Floats, energy: Floats, weights: Floats) -> Floats:
        """‖r − Mᵀα‖²: what lies outside the span, plus the misfit within it."""
        return squared_misfit(self.vertices, coordinates, energy, weights)


def fit_mixtures(spectra: Floats, values: Floats, sum_to_one: bool = False) -> tuple[Floats, Floats]:
    """The best (pixels, n) weights of (n, bands) spectra for (pixels, bands) values, and the residuals."""
    if not len(spectra):
        return np.zeros((len(values), 0)), values
    weights = LeastSquares(spectra, sum_to_one, sparse=True).weights_of(values)
    return weights, values - weights @ spectra
