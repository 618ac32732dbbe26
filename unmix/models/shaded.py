"""The linear model with shade as one more endmember, which is then divided out."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.data.endmembers import Endmembers
from unmix.data.outputs import Output
from unmix.kernels.least_squares import LeastSquares, fit_mixtures
from unmix.kernels.products import product
from unmix.models.base import LIGHT, LIGHT_DEVIATION, MOST_TILE_PIXELS, WEIGHTS, FittedModel, Layers, tile_pixels_for
from unmix.models.error_bars import ErrorBars
from unmix.models.linear import FittedLeastSquares, Linear
from unmix.models.misfit import (
    LEAST_MISFIT,
    PROBE_PIXELS,
    SMOOTH,
    brightness,
    effective_freedom,
    gram_matrix,
    known_noise,
)
from unmix.models.shade_and_water import with_shade_and_water
from unmix.models.shares import class_matrix
from unmix.models.water import Water, dark_spectra, has_own_shade
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Problem
from unmix.prepare.unit_evidence import misfit

CLEAR_EXCESS = 1.5  # in variance, beyond what a finite sample adds
LEAST_SHADE, BETTER_FIT = 0.01, 0.9
SUNNIEST = 1.5  # an endmember is a typical pixel, and a slope that faces the sun is brighter


def fit_with_any_shade(problem: Problem, error_bars: bool, seed: int) -> FittedModel:
    """The linear model, with shade if the scene has some. Its ``choice`` says why."""
    model = Linear(error_bars=error_bars, seed=seed)
    linear = FittedLeastSquares(problem, model, sum_to_one=True, allow_for_misfit=True)
    if has_own_shade(problem.materials):
        return linear.chosen("linear", "the library has its own spectrum for shade")
    water = Water.like_shade(problem)
    if water and not problem.has_neighbours:
        return linear.chosen("linear", f"without neighbours, shade cannot be told from '{water.name}'")
    if not water and not has_shade(problem):
        return linear.chosen("linear", "the scene shows no shade")
    reason = f"shade would pass for '{water.name}'" if water else "the brightness of like mixtures varies"
    shaded = FittedShaded(problem, water, error_bars or problem.stated_noise is not None, seed)
    return with_shade_and_water(shaded, water, problem).chosen("linear with shade", reason)


def has_shade(problem: Problem) -> bool:
    """Whether the pixels' brightness strays from that of mixtures by more than their other misfit explains."""
    values, spectra = problem.sample(PROBE_PIXELS), problem.spectra
    count, bands = spectra.shape
    if not len(values) or not LeastSquares(spectra, sum_to_one=False).independent:
        return False
    # With no constraint at all, the weights of a pixel sum to its brightness.
    unmixer = np.linalg.pinv(spectra)
    weights, gauge = values @ unmixer, unmixer.sum(axis=1)
    straying = np.mean((weights.sum(axis=1) - 1) ** 2)
    if isinstance(problem.library, Endmembers) and 1 < count < len(values):
        # Noise tilts the plane of extracted spectra, so the pixels' own best plane is the fairer measure.
        thickness = np.linalg.eigvalsh(np.cov(np.linalg.qr(spectra.T)[0].T @ values.T))[0]
        straying = min(straying, (weights.sum(axis=1).mean() - 1) ** 2 + thickness * (gauge @ gauge))
    residuals = values - weights @ spectra
    freedom = min(effective_freedom(residuals), max(bands - count, 1))
    # Where materials vary, the misfit hides the brightness among like spectra, but the constraints bring it out.
    is_varied = (
        freedom < SMOOTH * (bands - count) and brightness(residuals).mean() > LEAST_MISFIT * brightness(values).max()
    )
    if is_varied and misfit(values, spectra, False) < BETTER_FIT * misfit(values, spectra, True):
        return True
    if count == bands:  # then nothing is left over, and only the other bands' predictions hint at the noise
        expected = np.inf if problem.noise is None else gauge**2 @ problem.noise**2
    else:  # the misfit along the brightness may be as large as in the worst other direction
        expected = np.linalg.eigvalsh(gram_matrix(residuals))[-1] / len(values) * (gauge @ gauge)
    if (noise := known_noise(problem)) is not None:
        expected = max(expected, gauge**2 @ noise**2)
    return bool(straying > max(expected * (CLEAR_EXCESS + 5 * np.sqrt(2 / len(values))), LEAST_SHADE**2))


class FittedShaded(FittedModel):
    """``water`` is the dark material, if the spectra cannot tell it from shade."""

    def __init__(self, problem: Problem, water: Water | None, error_bars: bool, seed: int) -> None:
        outputs = [Output.fractions(problem.materials), Output.rmse(), Output.shade()]
        outputs += [Output.deviations(problem.materials)] if error_bars else []
        super().__init__(problem, outputs)
        self._darkest = self.class_of[brightness(self.spectra).argmin()]
        # Water keeps its own brightness, or the faintest trace of its colour would count for much.
        self._gains = np.where(dark_spectra(problem), 1, SUNNIEST)
        lit_spectra = self.spectra * self._gains[:, None]
        self._classes = class_matrix(self, "area") * self._gains * (~water.rows if water else 1)
        # Water that is quite black, or a mixture of the others and black, serves as the shade itself.
        if LeastSquares(self.spectra, sum_to_one=False).independent:
            self._gains, self._classes = np.append(self._gains, 0), np.pad(self._classes, ((0, 0), (0, 1)))
            lit_spectra = np.pad(lit_spectra, ((0, 1), (0, 0)))
        self.solver = LeastSquares(lit_spectra, sum_to_one=True)
        self.details["solver"] = self.solver.method
        self._error_bars = None
        if error_bars:
            self._error_bars = ErrorBars(self.solver, problem, seed, self._gains, allow_for_misfit=True)
        else:
            self.tile_pixels = tile_pixels_for(len(self.spectra), MOST_TILE_PIXELS)

    def apply(self, pixels: Pixels) -> Layers:
        coordinates, energy = pixels.project(self.solver.basis, self.solver.centre)
        weights = self.solver.solve(coordinates)
        squared_errors = self.solver.squared_errors(coordinates, energy, weights)
        found = self._fractions_and_light(weights, coordinates)
        layers = {"abundances": found[:-1], LIGHT: found[-1], "rmse": self.rmse(squared_errors)}
        layers[WEIGHTS] = (weights * self._gains[:, None])[: len(self.spectra)]
        if self._error_bars:
            bars = self._error_bars.measure(weights, squared_errors, pixels.uncertainty, self._fractions_and_light)
            layers["uncertainty"], layers[LIGHT_DEVIATION] = bars[:-1], bars[-1]
        return layers

    def _fractions_and_light(self, weights: Floats, coordinates: Floats) -> Floats:
        amounts = product(np.vstack([self._classes, self._classes.sum(axis=0)]), weights)
        is_black = amounts[-1] == 0
        amounts[self._darkest] += is_black
        amounts[:-1] /= amounts[-1] + is_black
        return amounts

    def reconstruct(self, values: Floats) -> Floats:
        return values - fit_mixtures(self.solver.spectra, values, sum_to_one=True)[1]
