"""The linear model with shade as one more endmember, which is then divided out."""

from functools import partial

import numpy as np

from unmix.core.arrays import Floats
from unmix.data.endmembers import Endmembers
from unmix.data.outputs import Output
from unmix.kernels.least_squares import LeastSquares
from unmix.kernels.products import column_sums, product
from unmix.models.base import MOST_TILE_PIXELS, WEIGHTS, FittedModel, Layers, tile_pixels_for
from unmix.models.error_bars import ErrorBars
from unmix.models.linear import FittedLeastSquares, Linear
from unmix.models.misfit import LEAST_MISFIT, PROBE_PIXELS, SMOOTH, brightness, effective_freedom, known_noise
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
    return shaded.chosen("linear with shade", reason)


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
        expected = np.linalg.eigvalsh(residuals.T @ residuals)[-1] / len(values) * (gauge @ gauge)
    if (noise := known_noise(problem)) is not None:
        expected = max(expected, gauge**2 @ noise**2)
    return bool(straying > max(expected * (CLEAR_EXCESS + 5 * np.sqrt(2 / len(values))), LEAST_SHADE**2))


class FittedShaded(FittedModel):
    """``water`` is the dark material, if the spectra cannot tell it from shade."""

    def __init__(self, problem: Problem, water: Water | None, error_bars: bool, seed: int) -> None:
        outputs = [Output.fractions(problem.materials), Output.rmse(), Output.shade()]
        outputs += [Output.deviations(problem.materials)] if error_bars else []
        super().__init__(problem, outputs, water.halo if water else 0)
        self.water, self._darkest = water, self.class_of[brightness(self.spectra).argmin()]
        # Water keeps its own brightness, or the faintest trace of its colour would count for much.
        self._gains = np.where(dark_spectra(problem), 1, SUNNIEST)
        self._lit_spectra = self.spectra * self._gains[:, None]
        self._classes = class_matrix(self, "area") * self._gains * (~water.rows if water else 1)
        # Water that is quite black, or a mixture of the others and black, serves as the shade itself.
        if LeastSquares(self.spectra, sum_to_one=False).independent:
            self._gains, self._classes = np.append(self._gains, 0), np.pad(self._classes, ((0, 0), (0, 1)))
            self._lit_spectra = np.pad(self._lit_spectra, ((0, 1), (0, 0)))
        self.solver = LeastSquares(self._lit_spectra, sum_to_one=True)
        self.details["solver"] = self.solver.method
        if water:
            self.notes = (water.note,)
            water.learn_light(problem, lambda pixels: self._light(self._solve(pixels)[0]))
        self._error_bars = None
        if error_bars:
            self._error_bars = ErrorBars(self.solver, problem, seed, self._gains, allow_for_misfit=True)
        else:
            self.tile_pixels = tile_pixels_for(len(self.spectra), MOST_TILE_PIXELS)

    def _solve(self, pixels: Pixels) -> tuple[Floats, Floats, Floats]:
        coordinates, energy = pixels.project(self.solver.basis, self.solver.centre)
        weights = self.solver.solve(coordinates)
        return weights, coordinates, self.solver.squared_errors(coordinates, energy, weights)

    def apply(self, pixels: Pixels) -> Layers:
        weights, coordinates, squared_errors = self._solve(pixels)
        fractions, light, share = self._as_spectra_say, self._light(weights), np.zeros(pixels.count)
        if water := self.water:
            room = water.room(light, pixels)
            fractions, share = partial(self._as_neighbours_say, water, room), water.share(light, room)
        layers = {
            "abundances": fractions(weights, coordinates),
            "rmse": self.rmse(squared_errors),
            "shade": np.clip(1 - light - share, 0, 1),
            WEIGHTS: (weights * self._gains[:, None])[: len(self.spectra)],
        }
        if self._error_bars:
            bars = self._error_bars.measure(weights, squared_errors, pixels.uncertainty, fractions)
            layers["uncertainty"] = water.widened(bars, layers["abundances"], light, room) if water else bars
        return layers

    def _light(self, weights: Floats) -> Floats:
        return np.asarray(column_sums(product(self._classes, weights))[0])

    def _as_spectra_say(self, weights: Floats, coordinates: Floats) -> Floats:
        amounts = product(self._classes, weights)
        amounts[self._darkest] += ~amounts.any(axis=0)  # for a black pixel
        return np.asarray(amounts / column_sums(amounts))

    def _as_neighbours_say(self, water: Water, room: Floats, weights: Floats, coordinates: Floats) -> Floats:
        land = product(self._classes, weights)
        return water.fractions(land, water.share(column_sums(land)[0], room))

    def reconstruct(self, values: Floats) -> Floats:
        return np.asarray(self._solve(Pixels.of(values))[0].T @ self._lit_spectra)
