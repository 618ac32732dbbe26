"""Whether a library's spectra mix linearly in a scene, or only in another form, by the error in held-out bands."""

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.models.hapke import Albedo, Hapke
from unmix.models.misfit import brightness
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum, Derivative, Transform, transform_for
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Bools, Floats

PROBE_PIXELS = 300
FOLDS, RUNS = 4, 16  # bands are held out in runs, since neighbours share their misfit
CLEARLY_BETTER = 0.55
PEAKS = 0.25  # where a spectrum's mean lies in its range. Reflectance has dips, and lies higher.
BARE_GROUND = 0.15  # the mean depth of absorption. Scenes with green plants have 0.2 to 0.5.


def held_out_errors(problem: Problem) -> dict[str, float]:
    """For each form that could apply, the median pixel's error as a share of the error of linear mixtures.

    Brightness is free in both, and both are compared in that form. So neither the light nor odd pixels matter.
    """
    values, spectra = problem.sample(PROBE_PIXELS), problem.spectra
    if isinstance(problem.library, Endmembers) or problem.wavelengths is None or not len(values):
        return {}
    if spectra.shape[1] < max(FEWEST_BANDS_FOR_NOISE, len(spectra)) or len(spectra) < 2:
        return {}
    fold = np.argsort(np.argsort(problem.wavelengths, kind="stable")) * RUNS // spectra.shape[1] % FOLDS
    folds, scores = [fold == index for index in range(FOLDS)], dict[str, float]()
    linear = [_predicted(spectra, values, held) for held in folds]

    def score(form: Transform) -> None:
        pixels, in_form = form(values), form(spectra)
        own, theirs = np.empty((2, *values.shape))
        for held, mixtures in zip(folds, linear, strict=True):
            own[:, held], theirs[:, held] = _predicted(in_form, pixels, held)[:, held], form(mixtures)[:, held]
        ratios = (brightness(own - pixels) + 1e-12) / (brightness(theirs - pixels) + 1e-12)
        scores[form.name] = round(float(np.median(ratios)), 3)

    continuum = transform_for(Continuum.name, problem.wavelengths, spectra)
    if np.median((spectra.mean(axis=1) - spectra.min(axis=1)) / (np.ptp(spectra, axis=1) + 1e-300)) < PEAKS:
        score(transform_for(Derivative.name, problem.wavelengths, spectra))
    elif problem.reflectance and np.median(brightness(continuum(values)) / (brightness(values) + 1e-300)) < BARE_GROUND:
        score(continuum)
    if problem.reflectance and (spectra <= 1).all():
        score(Albedo(Hapke.incidence, Hapke.emergence))
    return scores


def better_form(scores: dict[str, float]) -> str | None:
    """The best form's name, if it is clearly better than linear mixtures."""
    return min((name for name in scores if scores[name] < CLEARLY_BETTER), key=scores.__getitem__, default=None)


def _predicted(spectra: Floats, values: Floats, held: Bools) -> Floats:
    return np.asarray(fit_mixtures(spectra[:, ~held], values[:, ~held])[0] @ spectra)
