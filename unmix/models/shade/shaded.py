"""The linear model with shade as one more endmember, which is then divided out."""

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.outputs import Output
from unmix.kernels.products import column_sums, product
from unmix.models.base import LIGHT, MOST_TILE_PIXELS, WATER, WEIGHTS, FittedModel, Layers, tile_pixels_for
from unmix.models.error_bars import ErrorBars
from unmix.models.linear import FittedLeastSquares, Linear
from unmix.models.misfit import (
    FEWEST_FREE_BANDS,
    PROBE_PIXELS,
    brightness,
    known_noise,
    leaves_only_noise,
    misfit_freedom,
    usual_pixels,
)
from unmix.models.shade.steps import with_shade_and_water
from unmix.models.shade.water import Water, has_own_shade
from unmix.models.shares import class_matrix
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.prepare.screening.components import noise_of_components
from unmix.solver.least_squares import GUESS_FROM, LeastSquares
from unmix.utils.arrays import Floats

CLEAR_EXCESS = 1.5  # in variance, beyond what a finite sample adds
LEAST_SHADE = 0.01
SUNNIEST = 1.5  # an endmember is a typical pixel, and a slope that faces the sun is brighter
LIGHT_DEVIATION = 2.0  # so wide that a duller day is not taken for more of a dark material
DARK = 0.25  # of the brightest spectrum


def fit_with_any_shade(problem: Problem, error_bars: bool, seed: int) -> FittedModel:
    """The linear model with shade; or without it, which is the same but for noise, where the light is even."""
    linear = FittedLeastSquares(problem, Linear(error_bars=error_bars, seed=seed), sum_to_one=True)
    if has_own_shade(problem.materials):
        return linear.chosen("linear", "the library has its own spectrum for shade")
    if noise_of_components(problem.sample(PROBE_PIXELS)) is not None:
        return linear.chosen("linear", "in components, zero is no shade")
    water, values = Water.of(problem), usual_pixels(problem)
    shows_no_misfit = not water and problem.spectra.shape[1] < len(problem.spectra) + FEWEST_FREE_BANDS
    if (shows_no_misfit or leaves_only_noise(values, problem)) and is_evenly_lit(values, problem):
        return linear.chosen("linear", "the scene shows no shade")
    shaded = FittedShaded(problem, water, error_bars or problem.stated_noise is not None, seed)
    freedom = shaded.freedom if problem.spectra.shape[1] >= FEWEST_BANDS_FOR_NOISE else None
    return with_shade_and_water(shaded, water, freedom).chosen("linear with shade", "the light may vary")


def is_evenly_lit(values: Floats, problem: Problem) -> bool:
    """Whether the pixels' brightness strays from that of mixtures by no more than noise would make it."""
    spectra, (count, bands) = problem.spectra, problem.spectra.shape
    if not len(values) or not LeastSquares(spectra, sum_to_one=False).independent:
        return bool(problem.spectra.any(axis=1).all())  # a spectrum of zeros would take any shade
    # With no constraint at all, the weights of a pixel sum to its brightness.
    unmixer = np.linalg.pinv(spectra)
    weights, gauge = values @ unmixer, unmixer.sum(axis=1)
    excess = weights.sum(axis=1) - 1
    # The library errs within its own span by about as much as it does beyond it, which shifts all pixels alike.
    drift = np.linalg.norm(gauge) * np.linalg.norm((values - weights @ spectra).mean(axis=0))
    drift *= known_noise(problem) is not None  # otherwise that error counts as noise, below
    # Shade only darkens, so a few bright pixels, such as a cloud's, are no sign of it.
    straying = max(2 * np.mean(np.minimum(excess + drift, 0) ** 2), max(abs(np.median(excess)) - drift, 0) ** 2)
    if isinstance(problem.library, Endmembers) and 1 < count < len(values):
        # Noise tilts the plane of extracted spectra, so the pixels' own best plane is the fairer measure.
        thickness = np.linalg.eigvalsh(np.cov(np.linalg.qr(spectra.T)[0].T @ values.T))[0]
        straying = min(straying, excess.mean() ** 2 + thickness * (gauge @ gauge))
    if (noise := problem.noise if count == bands else known_noise(problem)) is None:
        noise = np.full(bands, brightness((values - weights @ spectra).ravel()) / np.sqrt(1 - count / bands + 1e-300))
    by_noise = gauge**2 @ noise**2  # from 1 up, the noise would hide any shade
    limit = by_noise * (CLEAR_EXCESS + 5 * np.sqrt(2 / len(values)))
    return bool(by_noise < 1 and straying <= max(limit, LEAST_SHADE**2))


class FittedShaded(FittedModel):
    """Each pixel's light is free, as far as its spectrum shows it. The fractions leave any ``water`` out."""

    def __init__(self, problem: Problem, water: Water | None, error_bars: bool, seed: int) -> None:
        outputs = [Output.fractions(problem.materials), Output.rmse(), Output.shade()]
        super().__init__(problem, [*outputs, Output.deviations(problem.materials)] if error_bars else outputs)
        levels = brightness(self.spectra)
        self._darkest = self.class_of[levels.argmin()]
        self._is_water = water.rows if water else np.zeros(len(levels), bool)
        # Water keeps its own brightness, or the faintest trace of its colour would count for much.
        self._gains = np.where(self._is_water, 1, SUNNIEST)
        self._classes = np.pad(class_matrix(self, "area") * self._gains * ~self._is_water, ((0, 0), (0, 1)))
        with_shade = np.pad(self.spectra * self._gains[:, None], ((0, 1), (0, 0)))
        self.solver = solver = LeastSquares(with_shade, sum_to_one=True, sparse=True)
        self.details["solver"], self.freedom = solver.method, misfit_freedom(problem)
        self._in_full_light = None
        if (levels[~self._is_water] < DARK * levels.max()).any():
            placed = (self.spectra - solver.centre) @ solver.basis.T
            self._in_full_light = LeastSquares(placed, sum_to_one=True, sparse=True)
        self.error_bars, self.gives_error_bars = ErrorBars(solver, problem, seed, np.append(self._gains, 0)), error_bars
        if not error_bars:
            self.tile_pixels = tile_pixels_for(len(self.spectra), MOST_TILE_PIXELS)

    def apply(self, pixels: Pixels) -> Layers:
        coordinates, energy = pixels.project(self.solver.basis, self.solver.centre)
        if len(self.spectra) >= GUESS_FROM:  # fill would lie amid all the spectra, and take longest
            coordinates[:, ~pixels.valid] = 2 * self.solver.vertices[-1:].T
        weights = self._with_light_prior(self.solver.solve(coordinates), coordinates, energy)
        squared_errors = self.solver.squared_errors(coordinates, energy, weights)
        of_spectra = weights[:-1] * self._gains[:, None]
        layers = {"abundances": self._fractions(weights, coordinates), "rmse": self.rmse(squared_errors)}
        light, water = product(np.array([~self._is_water, self._is_water], float), of_spectra)
        if self.gives_error_bars:
            layers["uncertainty"] = self.error_bars.measure(
                weights, squared_errors, pixels.uncertainty, self._fractions
            )
        return layers | {LIGHT: light, WATER: water, WEIGHTS: of_spectra}

    def _with_light_prior(self, weights: Floats, coordinates: Floats, energy: Floats) -> Floats:
        """A dark material and shade are much alike. Where the misfit hides which it is, the light is taken as full.

        This is the optimum between the two fits under a Gaussian prior on the light, whose mean is 1.
        """
        if (linear := self._in_full_light) is None:
            return weights
        lit = linear.solve(product(linear.basis, coordinates - linear.centre[:, None])) / self._gains[:, None]
        lit = np.vstack([lit, 1 - column_sums(lit)])
        free_error, lit_error = (self.solver.squared_errors(coordinates, energy, own) for own in (weights, lit))
        gain, change = np.maximum(lit_error - free_error, 0), product(self._gains[None], weights[:-1])[0] - 1
        penalty = free_error / self.freedom * (change / LIGHT_DEVIATION) ** 2
        return np.asarray(lit + (weights - lit) * gain / (gain + penalty + 1e-300))

    def _fractions(self, weights: Floats, coordinates: Floats) -> Floats:
        amounts = product(self._classes, weights)
        total = column_sums(amounts)[0]
        amounts[self._darkest] += total == 0
        return np.asarray(amounts / (total + (total == 0)))

    def reconstruct(self, values: Floats) -> Floats:
        return self.solver.weights_of(values) @ self.solver.spectra
