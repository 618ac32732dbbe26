"""Estimate fractions by regression on synthetic mixtures of a library, after Okujeni et al. (2013).

Three regressions share one set of features. They learn a pixel's fractions, the errors of those, and its light.
"""

from dataclasses import dataclass

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import product
from unmix.kernels.simplex import project_onto_simplex
from unmix.models.base import LIGHT, TINY, FittedModel, Layers, Model
from unmix.models.error_bars import TWO_SIGMA_COVERAGE, combine_deviations
from unmix.models.misfit import brightness, mixture_rmse
from unmix.models.regression.canopies import is_cover_without_shortwave
from unmix.models.regression.cone import USUAL_MISFIT, Cone
from unmix.models.regression.field_cover import with_field_cover
from unmix.models.regression.kernel_ridge import KernelRidge
from unmix.models.regression.synthetic import Mixer, Mixtures
from unmix.models.shade.steps import with_shade_and_any_water
from unmix.models.shade.water import WATER_HALO, Water, unless_distinct, water_rows
from unmix.prepare.open_water import is_open_water
from unmix.prepare.pixel_sample import thin_rows
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.parameters import error_bars_parameter, seed_parameter

MOST_CLASSES = 30
TILE_PIXELS = 32_008  # large, because this model's arrays do not grow with the library
RIDGE = 3.0  # the penalty on the squared weights

# How many synthetic mixtures each regression learns from.
MIXTURES_FOR_FRACTIONS = 24_000
MIXTURES_FOR_ERRORS = 4000
MIXTURES_FOR_LIGHT = 4000

LEAST_ERROR = 0.02  # that is expected of any fraction

# The error bars also widen if the library fits the scene worse than it fits its own held-out spectra.
FOLDS = 10
MOST_COMPARED = 300  # pixels, and as many spectra
LEAST_LIBRARY_MISFIT = 0.01  # as a share of a spectrum's brightness
# Ground cover is smooth below the shortwave. Further components hold only noise and an instrument's ripples there,
# which hardly move a fraction.
SMOOTH_COMPONENTS = 10


@dataclass(frozen=True, kw_only=True)
class Regression(Model):
    """Cover fractions with error bars, from a library with several spectra in each class.

    The model makes thousands of mixtures of the library, and varies them as light and calibration vary real pixels.
    Kernel ridge regression learns their fractions. It then learns its own errors, which give the error bars.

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
        """What the model needs: the whole library, and neighbours to find water."""
        return Needs(whole_library=True, uncertainty=True, halo=WATER_HALO)

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        """List the outputs, which do not depend on the scene."""
        return Output.fractions(materials), Output.rmse(), Output.shade(), Output.deviations(materials)

    def fit(self, problem: Problem) -> FittedModel:
        """Train the regression, and add the steps that follow it."""
        problem.require_classes(MOST_CLASSES, type(self).__name__.lower())
        if not problem.spectra.any():
            raise InputError("The library's spectra are all zero in the bands that are used. Give another library.")
        water = Water.of(problem)
        fitted = with_field_cover(FittedRegression(problem, self, unless_distinct(water)), problem)
        return with_shade_and_any_water(fitted, water)


class FittedRegression(FittedModel):
    """The trained regression. It learns from the library alone, and the scene only widens its error bars.

    Any ``water`` that looks like shade is left out of the fractions.

    Attributes
    ----------
    _basis : ndarray
        The (components, bands) projection from a pixel to the regression's input.
    _present : ndarray
        The positions of the classes that were learnt.
    _cone : Cone or None
        The library's mixtures, from which a pixel's RMSE is measured.
    _axes, _ranges : ndarray
        Only in a model that was stored with no cone: the (axes, bands) directions and the (axes, 2) limits of its box.
    _ridge : KernelRidge
        The features and the centres that the three regressions share.
    _widening : float
        The factor from an expected absolute error to a standard deviation.
    _weights : ndarray
        The regressions' weights: a row for each learnt class's fraction, one for each class's error, and one for light.
    """

    is_estimate = True
    _cone: Cone | None = None
    _axes: Floats
    _ranges: Floats

    def __init__(self, problem: Problem, model: Regression, water: Water | None) -> None:
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        self.tile_pixels = TILE_PIXELS
        is_water = water_rows(water, len(self.spectra))
        mixer = Mixer(problem, is_mixed=~is_water)
        self._basis = mixer.basis
        self._present = np.flatnonzero(mixer.class_sizes)
        self._cone = Cone.around(mixer.spectra, self.spectra[is_water], len(self._present))

        # The training mixtures are always the same, as the nodes of a quadrature are. The seed moves only the errors.
        fixed_random = np.random.default_rng(0)
        training = mixer.mix(MIXTURES_FOR_FRACTIONS, fixed_random)
        trials = mixer.mix(MIXTURES_FOR_ERRORS, np.random.default_rng([1, model.seed]))

        self._ridge = KernelRidge(training)
        for_fractions = self._ridge.learn(training.points, training.fractions[self._present], RIDGE)
        for_errors, widening = self._learn_errors(for_fractions, trials)
        for_light = self._learn_light(training, water, fixed_random)

        misfit_ratio = _misfit_to_library(problem, mixer)
        self.details["misfit_to_library"] = misfit_ratio
        self._widening = widening * max(misfit_ratio, 1)
        self._weights = np.vstack([for_fractions, for_errors, for_light])

    def apply(self, pixels: Pixels) -> Layers:
        """Predict the fractions, their errors and the light of a tile."""
        # One pass over the bands projects onto both the cone's axes and the regression's components.
        cone = self.cone
        coordinates, energy = pixels.project(np.vstack([cone.axes, self._basis]))
        on_axes, points = np.split(coordinates, [len(cone.axes)])
        squared_errors = cone.squared_errors(on_axes, energy)
        predictions, lengths = self._ridge.predict(self._weights, points)
        estimates, errors, relative_light = np.split(predictions, [len(self._present), -1])

        # The errors on mixtures say nothing about a pixel that is unlike all of them.
        relative_misfit = np.sqrt(squared_errors / (energy + TINY))
        novelty = np.maximum(relative_misfit - USUAL_MISFIT, 0)
        deviations = self._widening * np.maximum(errors, LEAST_ERROR)
        return {
            "abundances": self._as_fractions(estimates),
            "rmse": self.rmse(squared_errors),
            "uncertainty": combine_deviations(deviations, 2 * novelty),
            LIGHT: np.maximum(relative_light[0], 0) * lengths,
        }

    def reconstruct(self, values: Floats) -> Floats:
        """Return the nearest spectra to (pixels, bands) values among the library's mixtures."""
        return self.cone.nearest(values)

    @property
    def cone(self) -> Cone:
        """The library's mixtures, from which a pixel's RMSE is measured."""
        if self._cone is None:
            return Cone.of_box(self._axes, self._ranges)
        return self._cone

    def _as_fractions(self, estimates: Floats) -> Floats:
        """Return the nearest fractions that are never negative and sum to one. A class that was not learnt gets 0."""
        to_all_classes = np.eye(len(self.materials))[:, self._present]
        return product(to_all_classes, project_onto_simplex(estimates))

    def _learn_errors(self, for_fractions: Floats, trials: Mixtures) -> tuple[Floats, float]:
        """Learn the absolute errors of the fractions on new mixtures.

        Return the regression's weights, and the factor that turns its predictions into standard deviations.
        """
        estimates, _ = self._ridge.predict(for_fractions, trials.points)
        errors = np.abs(self._as_fractions(estimates) - trials.fractions)
        for_errors = self._ridge.learn(trials.points, errors, RIDGE)

        predicted_errors, _ = self._ridge.predict(for_errors, trials.points)
        ratios = errors / np.maximum(predicted_errors, LEAST_ERROR)
        widening = float(np.quantile(ratios[self._present], TWO_SIGMA_COVERAGE)) / 2
        return for_errors, widening

    def _learn_light(self, training: Mixtures, water: Water | None, random: np.random.Generator) -> Floats:
        """Return the weights that predict a pixel's light, relative to its brightness."""
        count = MIXTURES_FOR_LIGHT
        points = training.points[:, :count]
        light = training.light[:count]
        if water is not None:
            # Half of the mixtures get some water, so that the light of a shore is learnt as that of its land.
            water_share = np.maximum(random.uniform(-1, 1, count), 0)
            water_spectra = np.unique(self.spectra[water.rows], axis=0)  # sorted, so the library's order has no effect
            lakes = self._basis @ random.choice(water_spectra, count).T
            lakes *= random.uniform(0, 2, count)
            points = points * (1 - water_share) + lakes * water_share
            light = light * (1 - water_share)
        return self._ridge.learn(points, light[None] / self._ridge.brightness(points), RIDGE)


def _misfit_to_library(problem: Problem, mixer: Mixer) -> float:
    """Return how many times worse the library fits the scene's median land than it fits its own held-out spectra."""
    basis = mixer.basis
    if is_cover_without_shortwave(problem):
        basis = basis[:SMOOTH_COMPONENTS]
    values = problem.sample(MOST_COMPARED)
    land = values[~is_open_water(values, problem.wavelengths)] @ basis.T
    if not len(land):
        return 0.0

    sorted_spectra = mixer.spectra[np.lexsort(mixer.spectra.T[::-1])]
    library = thin_rows(sorted_spectra, MOST_COMPARED) @ basis.T
    fold_of = np.arange(len(library)) % FOLDS
    held_out_misfits = []
    for fold in np.unique(fold_of):
        held_out_misfits.append(_relative_misfits(library[fold_of != fold], library[fold_of == fold]))

    library_misfit = max(np.median(np.concatenate(held_out_misfits)), LEAST_LIBRARY_MISFIT)
    scene_misfit = np.median(_relative_misfits(library, land))
    return round(float(scene_misfit / library_misfit), 2)


def _relative_misfits(spectra: Floats, values: Floats) -> Floats:
    """Return the RMSE of each of some values from the mixtures of some spectra, as a share of its brightness."""
    return np.asarray(mixture_rmse(spectra, values) / (brightness(values) + TINY))
