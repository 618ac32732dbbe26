"""Regression on synthetic mixtures of a library (Okujeni et al. 2013)."""

from dataclasses import dataclass

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.parameters import error_bars_parameter, seed_parameter
from unmix.data.outputs import Output
from unmix.kernels.least_squares import LeastSquares, fit_mixtures
from unmix.kernels.products import product, squared_lengths
from unmix.models.base import LIGHT, LIGHT_DEVIATION, WATER, FittedModel, Layers, Model
from unmix.models.error_bars import TWO_SIGMA_COVERAGE, WIDEST_DEVIATION
from unmix.models.kernel_ridge import KernelRidge
from unmix.models.misfit import PROBE_PIXELS, brightness, representatives
from unmix.models.shade_and_water import with_shade_and_water
from unmix.models.synthetic import OFFSET, Mixer, Mixtures
from unmix.models.water import HALO, Water, dark_spectra
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem

MOST_CLASSES = 30
TILE_PIXELS = 8008  # its arrays do not grow with the library
MIXTURES, TRIALS = 8000, 3000
RIDGE, SMOOTH_RIDGE = 0.1, 1.0
LARGE_SHARE, RARE, LEAST_ODDS = 0.5, 0.25, 0.05
LEAST_ERROR = 0.02
MISFIT_WEIGHT, USUAL_MISFIT = 2.0, 0.05  # of a pixel's brightness


@dataclass(frozen=True, kw_only=True)
class Regression(Model):
    """Cover fractions with error bars, from a library with several spectra in each class.

    Thousands of mixtures of the library are made, and varied as light and calibration vary real pixels. Kernel ridge
    regression learns their fractions, and then its own errors, which give the error bars.

    References
    ----------
    Okujeni, van der Linden, Tits, Somers and Hostert (2013), "Support vector regression and synthetically mixed
    training data for quantifying urban land cover".

    Examples
    --------
    >>> import unmix
    >>> library = unmix.Library.of([[0.1, 0.5, 0.2], [0.1, 0.6, 0.2], [0.3, 0.3, 0.4]], classes=["leaf"] * 2 + ["soil"])
    >>> unmix.solve([0.2, 0.4, 0.3], library, model=unmix.Regression()).abundances.round(1)
    array([0.5, 0.5])
    """

    error_bars: bool = error_bars_parameter(always=True)
    seed: int = seed_parameter()

    @property
    def needs(self) -> Needs:
        return Needs(whole_library=True, uncertainty=True, halo=HALO)

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        return Output.fractions(materials), Output.rmse(), Output.shade(), Output.deviations(materials)

    def fit(self, problem: Problem) -> FittedModel:
        problem.require_classes(MOST_CLASSES, type(self).__name__.lower())
        if not problem.spectra.any():
            raise InputError("The library's spectra are all zero.")
        water = Water.of(problem, 2 * OFFSET * float(brightness(problem.spectra).mean()))
        return with_shade_and_water(FittedRegression(problem, self, water), water, problem)


class FittedRegression(FittedModel):
    def __init__(self, problem: Problem, model: Regression, water: Water | None) -> None:
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        self.tile_pixels = TILE_PIXELS
        random, mixer = np.random.default_rng(model.seed), Mixer(problem, dark_spectra(problem))
        self._basis, self._kinds, self._present = mixer.basis, len(mixer.sizes), np.flatnonzero(mixer.sizes)
        self._simplex = LeastSquares(np.eye(len(self._present)), sum_to_one=True)
        self._cone = LeastSquares(representatives(self.spectra, self.class_of), sum_to_one=False, sparse=True)

        even = mixer.mix(MIXTURES // 2, np.ones(self._kinds), random)
        self._ridge = ridge = KernelRidge(even)
        # The light is learnt where water is common, so that a shore is not taken for dry land.
        targets = np.vstack([even.fractions[self._present], even.light / ridge.lengths(even.points)])
        first, for_light = np.split(ridge.learn(even.points, targets, RIDGE), [-1])

        odds = self._odds_in_scene(problem, first, even)
        if water and not water.is_distinct:  # then the neighbours decide
            odds[-1] = 0
        training, trials = mixer.mix(MIXTURES, odds, random), mixer.mix(TRIALS, odds, random)
        for_fractions = ridge.learn(training.points, training.fractions[self._present], RIDGE)
        errors = self._on_simplex(ridge.predict(for_fractions, trials.points)) - trials.fractions
        if water:
            errors[water.index] += errors[-1]
        errors = np.abs(errors[:-1])
        for_errors = ridge.learn(trials.points, errors, SMOOTH_RIDGE)
        expected = np.maximum(ridge.predict(for_errors, trials.points), LEAST_ERROR)
        self._widening = float(np.quantile(errors / expected, TWO_SIGMA_COVERAGE)) / 2
        self._weights = np.vstack([for_fractions, for_errors, for_light])

    def _odds_in_scene(self, problem: Problem, weights: Floats, even: Mixtures) -> Floats:
        """How often to draw each kind. One that is rare in the scene would otherwise get a little of every pixel.

        Only a large share of a pixel is sure evidence of a kind, so the odds follow how often it has one.
        """
        in_scene, in_mixtures = (
            self._ridge.predict(weights, points) > LARGE_SHARE
            for points in (self._basis @ problem.sample(PROBE_PIXELS).T, even.points[:, :PROBE_PIXELS])
        )
        # Some pixels in each kind's favour keep the odds even for a table of a few spectra.
        seen, expected = in_scene.sum(axis=1) + 3, in_mixtures.mean(axis=1) * in_scene.shape[1] + 3
        odds = np.ones(self._kinds)
        odds[self._present] = seen / expected
        # Like classes share pixels, and so seldom have a large part. For water, shade makes up for that.
        odds[:-1] /= RARE
        return np.clip(odds, LEAST_ODDS, 1).round(2)

    def _on_simplex(self, estimates: Floats) -> Floats:
        """The nearest fractions that are never negative and sum to one, with zeros for a kind that has no spectra."""
        simplex, fractions = self._simplex, np.zeros((self._kinds, estimates.shape[1]))
        fractions[self._present] = simplex.solve(product(simplex.basis, estimates - simplex.centre[:, None]))
        return fractions

    def apply(self, pixels: Pixels) -> Layers:
        points = pixels.project(self._basis)[0]
        estimates, errors, light = np.split(self._ridge.predict(self._weights, points), [len(self._present), -1])
        fractions, deviations = self._on_simplex(estimates), self._widening * np.maximum(errors, LEAST_ERROR)
        coordinates, energy = pixels.project(self._cone.basis)
        squared_errors = self._cone.squared_errors(coordinates, energy, self._cone.solve(coordinates))
        # The errors on mixtures say nothing about a pixel that is unlike them all.
        misfit = np.sqrt(squared_errors / np.maximum(energy, 1e-300)) * (1 - fractions[-1])
        novelty = MISFIT_WEIGHT * np.maximum(misfit - USUAL_MISFIT, 0)
        return {
            "abundances": fractions[:-1],
            "rmse": self.rmse(squared_errors),
            "uncertainty": np.minimum(np.hypot(deviations, novelty), WIDEST_DEVIATION),
            WATER: fractions[-1],
            LIGHT: np.maximum(light[0], 0) * np.sqrt(squared_lengths(points)),
            LIGHT_DEVIATION: np.full(pixels.count, LEAST_ERROR),
        }

    def reconstruct(self, values: Floats) -> Floats:
        return values - fit_mixtures(self._cone.spectra, values)[1]
