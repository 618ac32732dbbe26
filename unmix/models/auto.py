"""The default of the command: a model that is chosen from the library and the scene."""

from dataclasses import dataclass, replace
from typing import Any

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.models.base import FittedModel, Model
from unmix.models.choosing import ChosenSpectra
from unmix.models.hapke import Albedo, Hapke
from unmix.models.held_out import CLEARLY_BETTER, better_form, held_out_errors
from unmix.models.linear import FittedLeastSquares, Linear, iterations_parameter
from unmix.models.regression.model import MOST_CLASSES, Regression
from unmix.models.shade.shaded import fit_with_any_shade
from unmix.models.sparse import Sparse
from unmix.models.transformed import needs_under, under
from unmix.prepare.classes import class_column
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Continuum
from unmix.utils.errors import UsageError
from unmix.utils.parameters import calibration_parameter, error_bars_parameter, seed_parameter, transform_parameter

FEW_SPECTRA = 12
COMPARED = 4  # spectra of a whole library, since many together fit in any form


@dataclass(frozen=True, kw_only=True)
class Auto(Model):
    """The model that suits the library and the scene. The result says which it is, and why.

    A library with many spectra gets `Regression` if they form classes, and `Sparse` if not. Extracted endmembers, or
    a few given ones, get `Linear`, with shade as one more endmember unless the light is even. A few given ones get
    `Hapke`, or a transform, where that predicts held-out bands clearly better.

    Examples
    --------
    >>> import numpy as np, unmix
    >>> spectra = np.array([[0.1, 0.5, 0.2], [0.3, 0.3, 0.4]])
    >>> result = unmix.solve([[0.75, 0.25], [0.3, 0.1]] @ spectra, spectra, model=unmix.Auto())
    >>> result.abundances[:, 0].round(3), result.shade.round(3)
    (array([0.75, 0.75]), array([0. , 0.6]))
    """

    error_bars: bool = error_bars_parameter()
    iterations: int | None = iterations_parameter()
    transform: str | None = transform_parameter()
    calibrate: Any = calibration_parameter()
    seed: int = seed_parameter()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.iterations is not None and self.transform:
            raise UsageError("`iterations` and `transform` belong to different models. Give one of them.")

    @property
    def needs(self) -> Needs:
        return needs_under(self.transform, Needs(uncertainty=True))

    def needs_for(self, library: Library) -> Needs:
        is_few = len(library) <= FEW_SPECTRA or isinstance(library, Endmembers)
        if is_few or self.iterations is not None:
            return self.needs
        classes = len(set(library.column(class_column(library) or "name")))
        has_classes = classes < len(library) and classes <= MOST_CLASSES
        return replace(self.needs, whole_library=True, chooses=bool(self.transform) or not has_classes)

    def fit(self, problem: Problem) -> FittedModel:
        (count, bands), classes = problem.spectra.shape, len(problem.materials)
        if self.iterations is not None:
            model = Linear(error_bars=self.error_bars, iterations=self.iterations, seed=self.seed)
            linear = FittedLeastSquares(problem, model, True, iterations=self.iterations)
            return linear.chosen("linear", "a number of iterations was given")
        if problem.needs.chooses:
            return self._sparse(problem)
        if self.transform:
            return self._features(problem, self.transform, "a transform was given")
        is_many = count > min(FEW_SPECTRA, bands) and not isinstance(problem.library, Endmembers)
        if is_many and classes < count and classes <= MOST_CLASSES:
            reason = f"the library's {count:,} spectra show how its {classes} classes vary"
            return Regression(seed=self.seed).fit(problem).chosen("regression", reason)
        form = better_form(scores := held_out_errors(problem))
        if form is None:
            fitted = fit_with_any_shade(problem, self.error_bars, self.seed)
        elif form == Albedo.name:
            fitted = (
                Hapke(error_bars=self.error_bars, seed=self.seed).fit(problem).chosen("hapke", _reason(scores, form))
            )
        else:
            fitted = self._features(problem, form, _reason(scores, form))
        return _with_scores(fitted, scores)

    def _features(self, problem: Problem, transform: str, reason: str) -> FittedModel:
        fitted = Linear(error_bars=self.error_bars, transform=transform, seed=self.seed).fit(problem)
        return fitted.chosen(f"scaled with the {transform} transform", reason)

    def _sparse(self, problem: Problem) -> FittedModel:
        model = Sparse(error_bars=self.error_bars, transform=self.transform, seed=self.seed)
        reason = f"the library has {len(problem.spectra):,} spectra to choose from"
        choice = ChosenSpectra(under(self.transform, problem))
        scores = {}
        if self.transform is None and not choice.is_exact and Continuum.name in held_out_errors(problem.take([0, 1])):
            by_features = ChosenSpectra(under(Continuum.name, problem))
            scores = held_out_errors(problem.take(by_features.largest(COMPARED)))
            if scores.get(Continuum.name, 1) < CLEARLY_BETTER:
                model, choice = replace(model, transform=Continuum.name), by_features
                reason += f"; {_reason(scores, Continuum.name)}"
        name = f"sparse with the {model.transform} transform" if model.transform else "sparse"
        return _with_scores(model.fit_choice(problem, choice).chosen(name, reason), scores)


def _reason(scores: dict[str, float], form: str) -> str:
    return f"it leaves {scores[form]:.0%} of the error of linear mixtures, in bands that were held out"


def _with_scores(fitted: FittedModel, scores: dict[str, float]) -> FittedModel:
    fitted.details["held_out_error"] = {"linear": 1.0} | scores
    return fitted
