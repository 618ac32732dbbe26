"""Regression on synthetic mixtures of a library (Okujeni et al. 2013)."""

from dataclasses import dataclass

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import product
from unmix.kernels.radial import within_range
from unmix.kernels.simplex import on_simplex
from unmix.models.base import LIGHT, FittedModel, Layers, Model
from unmix.models.error_bars import TWO_SIGMA_COVERAGE, combined
from unmix.models.misfit import brightness
from unmix.models.regression.field_cover import with_field_cover
from unmix.models.regression.kernel_ridge import KernelRidge
from unmix.models.regression.synthetic import Mixer
from unmix.models.shade.steps import with_shade_and_water
from unmix.models.shade.water import HALO, Water
from unmix.prepare.open_water import is_open_water
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.parameters import error_bars_parameter, seed_parameter

MOST_CLASSES, MOST_AXES = 30, 10
TILE_PIXELS = 32_008  # its arrays do not grow with the library
MIXTURES, TRIALS, RIDGE = 24_000, 4000, 3.0
LEAST_ERROR = 0.02
LEAST_OWN_MISFIT, USUAL_MISFIT = 0.01, 0.05  # of a spectrum's brightness
FOLDS, MOST_COMPARED = 10, 300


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
        water = Water.like_shade(problem)
        return with_shade_and_water(with_field_cover(FittedRegression(problem, self, water), problem), water)


class FittedRegression(FittedModel):
    """It learns from the library alone, without any ``water`` that looks like shade. The scene only widens its bars."""

    is_estimate = True

    def __init__(self, problem: Problem, model: Regression, water: Water | None) -> None:
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        self.tile_pixels = TILE_PIXELS
        is_land = ~water.rows if water else np.ones(len(self.spectra), bool)
        # The draws are fixed, as the nodes of a quadrature are. The seed only draws the trials, for the error bars.
        random, mixer = np.random.default_rng(0), Mixer(problem, is_land)
        self._basis, self._present = mixer.basis, np.flatnonzero(mixer.sizes)
        self._axes, self._ranges = _range_of(self.spectra, len(self.materials))

        training, trials = mixer.mix(MIXTURES, random), mixer.mix(TRIALS, np.random.default_rng([1, model.seed]))
        self._ridge = ridge = KernelRidge(training)
        for_fractions = ridge.learn(training.points, training.fractions[self._present], RIDGE)
        errors = np.abs(self._on_simplex(ridge.predict(for_fractions, trials.points)[0]) - trials.fractions)
        for_errors = ridge.learn(trials.points, errors, RIDGE)
        expected = np.maximum(ridge.predict(for_errors, trials.points)[0], LEAST_ERROR)
        self._widening = float(np.quantile((errors / expected)[self._present], TWO_SIGMA_COVERAGE)) / 2
        self.details["misfit_to_library"] = strangeness = _strangeness(problem, self._basis)
        self._widening *= max(strangeness, 1)

        points, light = training.points[:, :TRIALS], training.light[:TRIALS]
        if water:  # so that a shore's light is that of its land
            wet = np.maximum(random.uniform(-1, 1, TRIALS), 0)
            own = np.unique(self.spectra[water.rows], axis=0)  # which sorts them
            lakes = self._basis @ random.choice(own, TRIALS).T * random.uniform(0, 2, TRIALS)
            points, light = points * (1 - wet) + lakes * wet, light * (1 - wet)
        for_light = ridge.learn(points, light[None] / ridge.brightness(points), RIDGE)
        self._weights = np.vstack([for_fractions, for_errors, for_light])

    def _on_simplex(self, estimates: Floats) -> Floats:
        """The nearest fractions that are never negative and sum to one, with zeros for a class that was not learnt."""
        return product(np.eye(len(self.materials))[:, self._present], on_simplex(estimates))

    def apply(self, pixels: Pixels) -> Layers:
        coordinates, energy = pixels.project(np.vstack([self._axes, self._basis]))
        squared_errors = within_range(coordinates[: len(self._axes)], energy, self._ranges)[1]
        targets, lengths = self._ridge.predict(self._weights, coordinates[len(self._axes) :])
        estimates, errors, light = np.split(targets, [len(self._present), -1])
        # The errors on mixtures say nothing about a pixel that is unlike them all.
        novelty = np.maximum(np.sqrt(squared_errors / (energy + 1e-300)) - USUAL_MISFIT, 0)
        return {
            "abundances": self._on_simplex(estimates),
            "rmse": self.rmse(squared_errors),
            "uncertainty": combined(self._widening * np.maximum(errors, LEAST_ERROR), 2 * novelty),
            LIGHT: np.maximum(light[0], 0) * lengths,
        }

    def reconstruct(self, values: Floats) -> Floats:
        return within_range(self._axes @ values.T, (values**2).sum(axis=1), self._ranges)[0].T @ self._axes


def _range_of(spectra: Floats, classes: int) -> tuple[Floats, Floats]:
    """The main axes of a library's shapes, and their least and greatest coordinates, which mixtures hardly leave.

    A pixel's misfit is its distance from that box. One band stays free, or all spectra of a few bands would fit.
    """
    lengths = np.linalg.norm(spectra, axis=1, keepdims=True)
    shapes = np.unique((spectra / (lengths + 1e-300))[lengths[:, 0] > 0], axis=0)
    axes = np.linalg.svd(shapes, full_matrices=False)[2][: max(min(MOST_AXES, spectra.shape[1] - 1), classes)]
    axes *= np.where(axes @ shapes.sum(axis=0) < 0, -1, 1)[:, None]
    ranges = np.quantile(shapes @ axes.T, [0, 1], axis=0).T.copy()
    ranges[0, 1] = 1  # a mixture may lie on the first axis itself
    return axes, ranges


def _strangeness(problem: Problem, basis: Floats) -> float:
    """How much worse a library fits the scene's median land than it fits its own held-out spectra."""
    spectra, values = problem.spectra, problem.sample(MOST_COMPARED)
    spectra = spectra[np.lexsort(spectra.T[::-1])][:: -(-len(spectra) // MOST_COMPARED)] @ basis.T
    if not len(values := values[~is_open_water(values, problem.wavelengths)] @ basis.T):
        return 0.0

    def misfits(library: Floats, others: Floats) -> Floats:
        return np.asarray(brightness(fit_mixtures(library, others)[1]) / (brightness(others) + 1e-300))

    fold = np.arange(len(spectra)) % FOLDS
    own = np.concatenate([misfits(spectra[fold != index], spectra[fold == index]) for index in set(fold)])
    return round(float(np.median(misfits(spectra, values)) / max(np.median(own), LEAST_OWN_MISFIT)), 2)
