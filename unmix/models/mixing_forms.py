"""Find out whether a library's spectra mix linearly in a scene, or only in another form.

The other forms are the spectra's derivatives, their absorptions with the continuum removed, and their albedos. Each
form is judged by cross-validation over the bands: pixels are fitted on some bands, and predicted on the others.
"""

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.models.base import TINY
from unmix.models.hapke import Albedo, Hapke
from unmix.models.misfit import brightness
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum, Derivative, Transform, transform_for
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Bools, Floats

TESTED_PIXELS = 300
FOLDS = 4
BAND_RUNS = 16  # bands are held out in runs, because neighbouring bands share their misfit
CLEARLY_BETTER = 0.55  # a form is taken if its error is under this share of the error of linear mixtures
# Spectra are peaks on a background if their mean lies this low in their range. Reflectance has dips, and lies higher.
HIGHEST_MEAN_OF_PEAKS = 0.25
BARE_GROUND_DEPTH = 0.15  # the greatest mean depth of absorption. Scenes with green plants have 0.2 to 0.5.
NEGLIGIBLE_ERROR = 1e-12  # added to both errors, so that two exact fits have a ratio of 1


def held_out_errors(problem: Problem) -> dict[str, float]:
    """Return the error of each form that could apply, as a share of the error of linear mixtures.

    The share is that of the median pixel. Brightness is free in both fits, and both errors are measured in the form
    that is being judged. So neither the light nor a few odd pixels matter. The result is empty if nothing can be
    compared.
    """
    values = problem.sample(TESTED_PIXELS)
    spectra = problem.spectra
    spectrum_count, band_count = spectra.shape
    if isinstance(problem.library, Endmembers) or problem.wavelengths is None or not len(values):
        return {}
    if band_count < max(FEWEST_BANDS_FOR_NOISE, spectrum_count) or spectrum_count < 2:
        return {}

    folds = _folds_of_bands(problem.wavelengths)
    linear_fits = [_fit_without_bands(spectra, values, is_held_out) for is_held_out in folds]
    errors = {}
    for form in _forms_to_try(problem, values):
        errors[form.name] = _relative_error(form, spectra, values, folds, linear_fits)
    return errors


def clearly_better_form(errors: dict[str, float]) -> str | None:
    """Return the name of the best form among `held_out_errors`, if it is clearly better than linear mixtures."""
    better_forms = [name for name, error in errors.items() if error < CLEARLY_BETTER]
    return min(better_forms, key=lambda name: errors[name], default=None)


def _folds_of_bands(wavelengths: Floats) -> list[Bools]:
    """Cut the bands into runs of neighbours, deal the runs out to the folds, and return each fold's (bands,) mask."""
    rank = np.argsort(np.argsort(wavelengths, kind="stable"))
    run_of_band = rank * BAND_RUNS // len(wavelengths)
    fold_of_band = run_of_band % FOLDS
    return [fold_of_band == fold for fold in range(FOLDS)]


def _forms_to_try(problem: Problem, values: Floats) -> list[Transform]:
    """List the forms that make sense for the library's spectra and some (pixels, bands) values of the scene."""
    spectra = problem.spectra
    continuum = transform_for(Continuum.name, problem.wavelengths, spectra)
    forms = []
    if _are_peaks_on_a_background(spectra):
        forms.append(transform_for(Derivative.name, problem.wavelengths, spectra))
    elif problem.reflectance and _is_bare_ground(values, continuum):
        forms.append(continuum)
    if problem.reflectance and (spectra <= 1).all():
        forms.append(Albedo(Hapke.incidence, Hapke.emergence))  # at the default angles
    return forms


def _are_peaks_on_a_background(spectra: Floats) -> bool:
    """Tell whether the typical spectrum stays near its lowest value in most bands."""
    height_of_mean = (spectra.mean(axis=1) - spectra.min(axis=1)) / (np.ptp(spectra, axis=1) + TINY)
    return bool(np.median(height_of_mean) < HIGHEST_MEAN_OF_PEAKS)


def _is_bare_ground(values: Floats, continuum: Transform) -> bool:
    """Tell whether the typical pixel's absorptions are too shallow for green plants."""
    depths = brightness(continuum(values)) / (brightness(values) + TINY)
    return bool(np.median(depths) < BARE_GROUND_DEPTH)


def _relative_error(
    form: Transform, spectra: Floats, values: Floats, folds: list[Bools], linear_fits: list[Floats]
) -> float:
    """Return the median ratio of a form's error in the held-out bands to the error of each fold's linear fit."""
    values_in_form = form(values)
    spectra_in_form = form(spectra)
    predicted_by_form = np.empty(values.shape)
    predicted_linearly = np.empty(values.shape)
    for is_held_out, linear_fit in zip(folds, linear_fits, strict=True):
        fit_in_form = _fit_without_bands(spectra_in_form, values_in_form, is_held_out)
        predicted_by_form[:, is_held_out] = fit_in_form[:, is_held_out]
        predicted_linearly[:, is_held_out] = form(linear_fit)[:, is_held_out]

    form_errors = brightness(predicted_by_form - values_in_form) + NEGLIGIBLE_ERROR
    linear_errors = brightness(predicted_linearly - values_in_form) + NEGLIGIBLE_ERROR
    return round(float(np.median(form_errors / linear_errors)), 3)


def _fit_without_bands(spectra: Floats, values: Floats, is_held_out: Bools) -> Floats:
    """Fit mixtures without the held-out bands, and return those mixtures on all bands, as (pixels, bands)."""
    weights, _ = fit_mixtures(spectra[:, ~is_held_out], values[:, ~is_held_out])
    return np.asarray(weights @ spectra)
