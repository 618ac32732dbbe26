"""Choose a mixing model from the library and the scene. This is the command's default."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.library import Library
from unmix.models.base import FittedModel, Model
from unmix.models.chosen_spectra import ChosenSpectra
from unmix.models.hapke import Albedo, Hapke
from unmix.models.linear import FittedLeastSquares, Linear, iterations_parameter
from unmix.models.mixing_forms import CLEARLY_BETTER, clearly_better_form, held_out_errors
from unmix.models.regression.model import MOST_CLASSES, Regression
from unmix.models.shade.shaded import fit_with_any_shade
from unmix.models.sparse import Sparse
from unmix.models.transformed import needs_with_transform, transformed_problem
from unmix.prepare.classes import class_column
from unmix.prepare.problem import Needs, Problem
from unmix.prepare.transforms import Continuum
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.errors import UsageError
from unmix.utils.parameters import calibration_parameter, error_bars_parameter, seed_parameter, transform_parameter

FEW_SPECTRA = 12  # up to this many spectra are all used in every pixel
# The forms of mixing are compared on only this many spectra of a large library, because many together fit in any form.
COMPARED_SPECTRA = 4
MOSTLY = 0.5  # a group that the analyst has named holds at least this share of its material


@dataclass(frozen=True, kw_only=True)
class Auto(Model):
    """The model that suits the library and the scene. The result says which model that is, and why.

    A library with many spectra gets `Regression` if they form classes, and `Sparse` if not. Extracted endmembers, or
    a few given spectra, get `Linear`, with shade as one more endmember unless the light is even. A few given spectra
    get `Hapke`, or a transform, where that predicts held-out bands clearly better.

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
            raise UsageError("`iterations` and `transform` belong to different models. Give only one of the two.")

    @property
    def needs(self) -> Needs:
        """What the model needs if the library has only a few spectra."""
        return needs_with_transform(self.transform, Needs(uncertainty=True))

    def needs_for(self, library: Library) -> Needs:
        """Ask for the whole of a large library, and say whether only some of its spectra will be chosen."""
        has_few_spectra = len(library) <= FEW_SPECTRA or isinstance(library, Endmembers)
        if has_few_spectra or self.iterations is not None:
            return self.needs
        column = class_column(library)
        if not column:
            column = "name"
        class_count = len(set(library.column(column)))
        suits_regression = not self.transform and _has_classes_to_learn(len(library), class_count)
        return replace(self.needs, whole_library=True, chooses=not suits_regression)

    def fit(self, problem: Problem) -> FittedModel:
        """Choose a model, fit it, and record the reason for the choice."""
        if self.iterations is not None:
            return self._fit_with_iterations(problem)
        if problem.needs.chooses:
            return self._fit_sparse(problem)
        if self.transform:
            return self._fit_with_transform(problem, self.transform, reason="a transform was given")
        if _suits_regression(problem):
            return self._fit_regression(problem)
        return self._fit_few_spectra(problem)

    def _fit_few_spectra(self, problem: Problem) -> FittedModel:
        """Fit the linear model with any shade, unless another form of mixing suits the scene clearly better."""
        errors = held_out_errors(problem)
        form = clearly_better_form(errors)
        if form is None:
            fitted = fit_with_any_shade(problem, error_bars=self.error_bars, seed=self.seed)
        elif form == Albedo.name:
            hapke = Hapke(error_bars=self.error_bars, seed=self.seed)
            fitted = hapke.fit(problem).chosen("hapke", _reason_for_form(form, errors))
        else:
            fitted = self._fit_with_transform(problem, form, reason=_reason_for_form(form, errors))
        _record_held_out_errors(fitted, errors)
        return fitted

    def _fit_with_iterations(self, problem: Problem) -> FittedModel:
        """Fit the linear model that stops after the given number of multiplicative steps."""
        model = Linear(error_bars=self.error_bars, iterations=self.iterations, seed=self.seed)
        fitted = FittedLeastSquares(problem, model, sum_to_one=True, iterations=self.iterations)
        return fitted.chosen("linear", "a number of iterations was given")

    def _fit_with_transform(self, problem: Problem, transform: str, reason: str) -> FittedModel:
        """Fit the scaled model to the shapes of the spectra's features."""
        model = Linear(error_bars=self.error_bars, transform=transform, seed=self.seed)
        return model.fit(problem).chosen(f"scaled with the {transform} transform", reason)

    def _fit_regression(self, problem: Problem) -> FittedModel:
        """Fit the regression, to a library that has several spectra in a class."""
        reason = f"the library's {len(problem.spectra):,} spectra show how its {len(problem.materials)} classes vary"
        return Regression(seed=self.seed).fit(problem).chosen("regression", reason)

    def _fit_sparse(self, problem: Problem) -> FittedModel:
        """Fit the sparse model, with the continuum removed if that suits the scene clearly better."""
        model = Sparse(error_bars=self.error_bars, transform=self.transform, seed=self.seed)
        reason = f"the library has {len(problem.spectra):,} spectra to choose from"
        chosen = ChosenSpectra(transformed_problem(self.transform, problem))

        errors: dict[str, float] = {}
        if self.transform is None and not chosen.is_exact and _continuum_could_apply(problem):
            chosen_by_absorptions = ChosenSpectra(transformed_problem(Continuum.name, problem))
            errors = held_out_errors(problem.take(chosen_by_absorptions.largest(COMPARED_SPECTRA)))
            if errors.get(Continuum.name, 1) < CLEARLY_BETTER:
                model = replace(model, transform=Continuum.name)
                chosen = chosen_by_absorptions
                reason += f"; {_reason_for_form(Continuum.name, errors)}"

        name = "sparse"
        if model.transform:
            name += f" with the {model.transform} transform"
        fitted = model.fit_choice(problem, chosen).chosen(name, reason)
        _record_held_out_errors(fitted, errors)
        return fitted


def why_means_fail(picked: Library) -> str | None:
    """Say why the classes of some named groups cannot each be one mean spectrum, or return None if they can.

    ``picked`` has a spectrum for each pixel, with its class and its group. Means with shade do best where each class
    is one material. A class of several materials, such as roofs, needs the regression. The sign of such a class is
    that the means contradict the analyst: they give most of a named group to other classes.
    """
    spectra = picked.spectra[:, picked.covered]
    classes = np.array(picked.column("class"))
    groups = np.array(picked.column("group"))
    class_names = list(dict.fromkeys(picked.column("class")))
    if len(class_names) > spectra.shape[1]:
        return f"{len(class_names)} classes are too many for {spectra.shape[1]} bands"

    class_means = np.array([spectra[classes == name].mean(axis=0) for name in class_names])
    group_names = list(dict.fromkeys(picked.column("group")))
    group_means = np.array([spectra[groups == name].mean(axis=0) for name in group_names])
    weights, _ = fit_mixtures(class_means, group_means)
    for group, group_weights in zip(group_names, weights, strict=True):
        class_name = classes[groups == group][0]
        if group_weights[class_names.index(class_name)] < MOSTLY * group_weights.sum():
            return f"{group} is named '{class_name}', but is more like the means of the other classes"
    return None


def _suits_regression(problem: Problem) -> bool:
    """Tell whether the library is too large for the linear model, and has classes that a regression can learn."""
    if isinstance(problem.library, Endmembers):
        return False
    spectrum_count, band_count = problem.spectra.shape
    has_many_spectra = spectrum_count > min(FEW_SPECTRA, band_count)
    return has_many_spectra and _has_classes_to_learn(spectrum_count, len(problem.materials))


def _has_classes_to_learn(spectrum_count: int, class_count: int) -> bool:
    """Tell whether some class has several spectra, and the classes are few enough for a regression."""
    return class_count < spectrum_count and class_count <= MOST_CLASSES


def _continuum_could_apply(problem: Problem) -> bool:
    """Tell whether continuum removal is among the forms that are tried on this scene. Two spectra show that."""
    return Continuum.name in held_out_errors(problem.take([0, 1]))


def _reason_for_form(form: str, errors: dict[str, float]) -> str:
    """Say why a form of mixing was chosen, in words that follow "because"."""
    return f"the {form} form has only {errors[form]:.0%} of the error of linear mixtures, in bands that were held out"


def _record_held_out_errors(fitted: FittedModel, errors: dict[str, float]) -> None:
    """Keep each form's error for ``run.json``, relative to the error of linear mixtures."""
    fitted.details["held_out_error"] = {"linear": 1.0} | errors
