"""The linear model, whose fractions sum to one, and the scaled model, in which brightness varies too."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.library import Library, some_of
from unmix.kernels.products import column_sums, product
from unmix.models.base import Context, Layers, Model
from unmix.models.error_bars import ErrorBars
from unmix.models.least_squares import LeastSquares
from unmix.screening.pixels import Pixels


class Linear(Model):
    """r ≈ Mᵀα, with α ≥ 0 and Σα = 1."""

    sum_to_one = True

    def __init__(self, library: Library, context: Context) -> None:
        super().__init__(library, context)
        count, bands = self.spectra.shape
        if count > bands:
            raise InputError(
                f"{count} spectra are too many for the {self.settings.model} model on {bands} bands. Use --model "
                "mesma or --model bundles for a whole library, or pick spectra with --select or --prune."
            )
        self.solver = LeastSquares(self.spectra, self.sum_to_one)
        self._classes = self.class_matrix()
        self._require_unique_fractions()
        self._error_bars = ErrorBars(self.solver, library, context) if self.settings.wants_error_bars else None

    def _require_unique_fractions(self) -> None:
        """Spectra may depend on each other only within a class, where it changes no output."""
        if self.solver.independent:
            return
        rows = np.column_stack([self.spectra, np.full(len(self.spectra), np.abs(self.spectra).max() or 1.0)])
        left, singular, _ = np.linalg.svd(rows if self.sum_to_one else self.spectra, full_matrices=False)
        null = left[:, singular <= 1e-12 * singular[0]]
        if np.abs((self._classes != 0) @ null).max(initial=0) > 1e-6:
            names = [self.library.names[i] for i in np.flatnonzero(np.abs(null).max(axis=1) > 1e-6)]
            raise InputError(
                f"The fractions of {some_of(names)} cannot be told apart: one of these spectra is a copy or a "
                f"mixture of the others{'' if self.sum_to_one else ', or zero'}. Leave it out with --select, or use "
                "--model mesma or --model bundles for a whole library."
            )

    @property
    def layers(self) -> dict[str, tuple[str, ...]]:
        layers = {"abundances": self.names, "rmse": ("rmse",)}
        if not self.sum_to_one:
            layers["scale"] = ("scale",)
        if self._error_bars:
            layers["uncertainty"] = self.names
        if self.settings.iterations is not None:
            layers["excess"] = ("excess",)
        return layers

    def apply(self, pixels: Pixels, noise: Pixels | None = None) -> Layers:
        solver = self.solver
        coordinates, energy = pixels.project(solver.basis, solver.centre)
        weights = solver.solve(coordinates)
        layers = {}
        if self.settings.iterations is not None:
            optimum, weights = weights, solver.iterate(coordinates, self.settings.iterations)
            layers["excess"] = np.abs(product(self._classes, weights - optimum)).max(axis=0)[None]
        squared_errors = solver.squared_errors(coordinates, energy, weights)
        layers |= {"abundances": self._fractions(weights, coordinates), "rmse": self.rmse(squared_errors)}
        if not self.sum_to_one:
            layers["scale"] = column_sums(weights)
        if self._error_bars:
            layers["uncertainty"] = self._error_bars.measure(weights, squared_errors, noise, self._fractions)
        return layers

    def _fractions(self, weights: Floats, coordinates: Floats) -> Floats:
        return weights if len(self.names) == len(weights) else product(self._classes, weights)

    def reconstruct(self, values: Floats) -> Floats:
        coordinates, _ = Pixels.of(values).project(self.solver.basis, self.solver.centre)
        steps = self.settings.iterations
        weights = self.solver.solve(coordinates) if steps is None else self.solver.iterate(coordinates, steps)
        return np.asarray(weights.T @ self.spectra)


class Scaled(Linear):
    """r ≈ s·Mᵀα: non-negative least squares, divided by its sum s."""

    sum_to_one = False

    def _fractions(self, weights: Floats, coordinates: Floats) -> Floats:
        return shares(self._classes, self.solver, weights, coordinates)


def shares(classes: Floats, solver: LeastSquares, weights: Floats, coordinates: Floats) -> Floats:
    """Non-negative weights as class fractions that sum to one."""
    amounts = product(classes, weights)
    total = column_sums(amounts)[0]
    if len(black := np.flatnonzero(total <= 0)):
        # With no brightness, any fractions fit alike. Take their limit as the brightness falls to zero.
        lengths = np.maximum(np.linalg.norm(solver.vertices, axis=1), 1e-300)
        closest = product(solver.vertices / lengths[:, None], coordinates[:, black]).argmax(axis=0)
        amounts[:, black] = np.eye(len(classes))[:, np.abs(classes).argmax(axis=0)[closest]]
        total[black] = 1
    return np.asarray(amounts / total)
