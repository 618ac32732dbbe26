"""The linear model, whose fractions sum to one, and the scaled model, in which brightness varies too."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmix.data.outputs import Output
from unmix.kernels.products import column_sums, product
from unmix.models.base import MOST_TILE_PIXELS, WEIGHTS, FittedModel, Layers, Model, tile_pixels_for
from unmix.models.error_bars import ErrorBars
from unmix.models.misfit import brightness
from unmix.models.shares import class_matrix, fractions_output, fractions_parameter, shares
from unmix.models.transformed import MEANINGS, STRENGTH, FittedTransformed, needs_under, under
from unmix.prepare.pixels import Pixels
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Continuum
from unmix.solver.least_squares import LeastSquares
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError, UsageError
from unmix.utils.names import some_of
from unmix.utils.parameters import error_bars_parameter, seed_parameter, transform_parameter, whole

SCALE = Output("scale", description="Each pixel's brightness, relative to the spectra.")
EXCESS = Output("excess", role="excess", description="The largest difference of a fraction from the optimum.")
FEATURELESS = 2e-4  # as a mean depth of absorption
WHOLE_LIBRARY_ADVICE = "`model='regression'`, `model='mesma'` or `model='bundles'` for a library with classes"


def iterations_parameter() -> Any:
    return whole(
        None,
        least=0,
        most=10**8,
        help="Take only so many multiplicative steps from a uniform start, as the paper does. The result says how far "
        "from the optimum they end.",
    )


@dataclass(frozen=True, kw_only=True)
class Linear(Model):
    """The linear model, for a few materials under even light.

    For a pixel r and spectra M, it minimises ‖r − Mᵀα‖² subject to α ≥ 0 and Σα = 1, exactly.

    A ``transform`` does not keep the brightness, so with one this is `Scaled`.

    References
    ----------
    Chen, Richard, Lantéri, Theys and Honeine, "Online system identification under non-negativity and ℓ1-norm
    constraints: algorithm and weight behavior analysis".

    Examples
    --------
    >>> import unmix
    >>> spectra = [[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]]
    >>> unmix.solve([0.15, 0.45, 0.25], spectra, model=unmix.Linear()).abundances.round(3)
    array([0.75, 0.25])
    """

    error_bars: bool = error_bars_parameter()
    iterations: int | None = iterations_parameter()
    transform: str | None = transform_parameter()
    seed: int = seed_parameter()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transform and self.iterations is not None:
            raise UsageError("`iterations` needs fractions that sum to one, so it does not go with `transform`.")

    @property
    def needs(self) -> Needs:
        return needs_under(self.transform, Needs(uncertainty=True, sample=self.error_bars))

    @property
    def _scaled(self) -> "Scaled":
        return Scaled(error_bars=self.error_bars, transform=self.transform, seed=self.seed)

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        if self.transform:
            return self._scaled.outputs_in_advance(materials)
        outputs = [Output.fractions(materials), Output.rmse()]
        if self.error_bars:
            outputs.append(Output.deviations(materials))
        if self.iterations is not None:
            outputs.append(EXCESS)
        return tuple(outputs)

    def fit(self, problem: Problem) -> FittedModel:
        if self.transform:
            return self._scaled.fit(problem)
        fitted = FittedLeastSquares(problem, self, sum_to_one=True, iterations=self.iterations)
        fitted.advice = "the light varies: try `model='auto'`"
        return fitted


@dataclass(frozen=True, kw_only=True)
class Scaled(Model):
    """The scaled model, for scenes in which slopes and shadows change the brightness.

    It minimises ‖r − s·Mᵀα‖² over the brightness s ≥ 0 too, which is non-negative least squares divided by its sum.

    Examples
    --------
    >>> import unmix
    >>> result = unmix.solve([0.075, 0.225, 0.125], [[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]], model=unmix.Scaled())
    >>> result.abundances.round(3), float(result.scale.round(3))
    (array([0.75, 0.25]), 0.5)
    """

    error_bars: bool = error_bars_parameter()
    fractions: str = fractions_parameter()
    transform: str | None = transform_parameter()
    seed: int = seed_parameter()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transform and self.fractions != "area":
            raise UsageError("`transform` settles what the fractions are shares of, so `fractions` does not apply.")

    @property
    def needs(self) -> Needs:
        return needs_under(self.transform, Needs(true_brightness=False, uncertainty=True, sample=self.error_bars))

    def outputs_in_advance(self, materials: tuple[str, ...]) -> tuple[Output, ...]:
        outputs = (fractions_output(materials, self.fractions), Output.rmse(), SCALE)
        if self.transform:
            outputs = (Output.fractions(materials, MEANINGS[self.transform]), Output.rmse(), STRENGTH)
        return (*outputs, Output.deviations(materials)) if self.error_bars else outputs

    def fit(self, problem: Problem) -> FittedModel:
        plain, problem = problem, under(self.transform, problem)
        if problem.transform is None:
            return FittedLeastSquares(problem, self, sum_to_one=False, fractions=self.fractions)
        notes, fractions = [MEANINGS[problem.transform.name]], "area"  # a derivative is linear, so it keeps amounts
        if isinstance(problem.transform, Continuum):
            is_flat, fractions = brightness(problem.spectra) <= FEATURELESS * brightness(plain.spectra), "signal"
            problem.spectra[is_flat] = 0  # or its rounding would count as much as a deep absorption
            if flat := [name for name, own in zip(problem.library.names, is_flat, strict=True) if own]:
                notes.append(f"{some_of(flat)}: no absorption in these bands, and so no share.")
        inner = FittedLeastSquares(problem, self, sum_to_one=False, fractions=fractions)
        inner.notes += tuple(notes)
        return FittedTransformed(inner, problem.transform)


class FittedLeastSquares(FittedModel):
    def __init__(
        self,
        problem: Problem,
        model: Linear | Scaled,
        sum_to_one: bool,
        fractions: str = "area",
        iterations: int | None = None,
    ) -> None:
        if problem.stated_noise is not None:  # which is of no other use
            model = replace(model, error_bars=True)
        super().__init__(problem, model.outputs_in_advance(problem.materials))
        count, bands = self.spectra.shape
        if count > bands + sum_to_one:  # the sum is one more equation
            raise InputError(
                f"{count} spectra are too many for the {type(model).__name__.lower()} model on {bands} bands. Use "
                f"`model='sparse'` to choose among them, or {WHOLE_LIBRARY_ADVICE}; or pick spectra with `select` or "
                "`prune`."
            )
        self.solver, self.iterations = LeastSquares(self.spectra, sum_to_one), iterations
        self.details["solver"] = self.solver.method if iterations is None else "plain multiplicative"
        self._classes = class_matrix(self, fractions)
        self._require_unique_fractions(problem.library.names)
        self.gives_error_bars = model.error_bars  # the verdict needs them in any case
        self.error_bars = ErrorBars(self.solver, problem, model.seed) if model.error_bars or problem.is_judged else None
        if not model.error_bars:
            self.tile_pixels = tile_pixels_for(count, MOST_TILE_PIXELS)

    def _require_unique_fractions(self, names: tuple[str, ...]) -> None:
        """Spectra may depend on each other only within a class, where it changes no output."""
        if self.solver.independent:
            return
        sum_to_one = self.solver.sum_to_one
        rows = np.column_stack([self.spectra, np.full(len(self.spectra), np.abs(self.spectra).max() or 1.0)])
        left, singular, _ = np.linalg.svd(rows if sum_to_one else self.spectra, full_matrices=False)
        null = left[:, singular <= 1e-12 * singular[0]]
        if np.abs((self._classes != 0) @ null).max(initial=0) > 1e-6:
            dependent = [names[i] for i in np.flatnonzero(np.abs(null).max(axis=1) > 1e-6)]
            raise InputError(
                f"The fractions of {some_of(dependent)} cannot be told apart: one of these spectra is a copy or a "
                f"mixture of the others{'' if sum_to_one else ', or zero'}. Leave it out with `select`, or use "
                f"{WHOLE_LIBRARY_ADVICE}."
            )

    def apply(self, pixels: Pixels) -> Layers:
        solver = self.solver
        coordinates, energy = pixels.project(solver.basis, solver.centre)
        weights = solver.solve(coordinates)
        layers = {}
        if self.iterations is not None:
            optimum, weights = weights, solver.iterate(coordinates, self.iterations)
            layers["excess"] = np.abs(product(self._classes, weights - optimum)).max(axis=0)
        squared_errors = solver.squared_errors(coordinates, energy, weights)
        layers |= {"abundances": self._fractions(weights, coordinates), "rmse": self.rmse(squared_errors)}
        layers[WEIGHTS] = weights
        if not solver.sum_to_one:
            layers["scale"] = column_sums(weights)
        if self.error_bars and self.gives_error_bars:
            stated = pixels.uncertainty
            layers["uncertainty"] = self.error_bars.measure(weights, squared_errors, stated, self._fractions)
        return layers

    def _fractions(self, weights: Floats, coordinates: Floats) -> Floats:
        if not self.solver.sum_to_one:
            return shares(self._classes, self.solver, weights, coordinates)
        return weights if len(self.materials) == len(weights) else product(self._classes, weights)

    def reconstruct(self, values: Floats) -> Floats:
        coordinates, _ = Pixels.of(values).project(self.solver.basis, self.solver.centre)
        steps = self.iterations
        weights = self.solver.solve(coordinates) if steps is None else self.solver.iterate(coordinates, steps)
        return np.asarray(weights.T @ self.spectra)
