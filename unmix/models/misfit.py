"""How far pixels lie from a library, whatever their brightness and whichever model is used."""

import numpy as np

from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE, overall_noise
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum, Derivative
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats, Ints

PROBE_PIXELS = 2000
MOST_SPECTRA = 16  # a whole library would also fit what it should not
MOST_CANDIDATES = 500
NEAR_NOISE = 1.2
LEAST_MISFIT = 1e-6  # of the brightness: the rounding of values
EVEN = 0.9  # the share of their freedom that residuals of noise use
ODD = 7.0  # median absolute deviations, which are 4.7 standard deviations
FEWEST_FREE_BANDS = 3
MISFIT_DIRECTIONS = 10  # a real misfit spreads over about so many


def brightness(spectra: Floats) -> Floats:
    """The root mean square over the last axis, which is the scale of an RMSE."""
    return np.asarray(np.sqrt(np.mean(spectra**2, axis=-1)))


def known_noise(problem: Problem) -> Floats | None:
    """Each band's noise, where it is stated or the scene can show it."""
    if problem.stated_noise is not None:
        return problem.stated_noise
    return problem.noise if problem.spectra.shape[1] >= FEWEST_BANDS_FOR_NOISE else None


def usual_pixels(problem: Problem) -> Floats:
    """A sample without the pixels that the library fits far worse than the rest, such as a cloud's."""
    values = problem.sample(PROBE_PIXELS)
    if not len(values):
        return values
    misfits = brightness(_residuals(values, problem))
    middle = np.median(misfits)
    limit = middle + ODD * np.median(np.abs(misfits - middle)) + LEAST_MISFIT * brightness(values)
    return np.asarray(values[misfits <= limit])


def leaves_only_noise(values: Floats, problem: Problem) -> bool:
    """Whether all that the library cannot explain in (pixels, bands) values is noise, by its size or its evenness."""
    count, bands = problem.spectra.shape
    if (free := bands - count) < FEWEST_FREE_BANDS or not len(values):
        return False
    residuals = _residuals(values, problem)
    misfit, noise = brightness(residuals).mean() * np.sqrt(bands / free), known_noise(problem)
    if misfit <= LEAST_MISFIT * brightness(values).max() or _directions(residuals) >= EVEN * free:
        return True
    return noise is not None and bool(misfit <= NEAR_NOISE * overall_noise(noise))


def misfit_freedom(problem: Problem) -> float:
    """What a squared error is divided by, to give the variance in each direction that the fit hides.

    For noise, that is the number of free bands. A real misfit is smooth and does not average out. It shows that the
    materials vary, and they are taken to vary by its whole size.
    """
    free, noise = max(problem.spectra.shape[1] - len(problem.spectra), 1), known_noise(problem)
    residuals = _residuals(usual_pixels(problem), problem)
    if noise is not None and noise.any():
        residuals /= np.maximum(noise / overall_noise(noise), 0.1)
    least = MISFIT_DIRECTIONS if isinstance(problem.transform, Continuum | Derivative) else 1  # these leave none smooth
    return float(np.clip(_directions(residuals) ** 2 / EVEN**2 / free, least, free))


def _residuals(values: Floats, problem: Problem) -> Floats:
    return np.asarray(values - values @ np.linalg.pinv(problem.spectra) @ problem.spectra)


def _directions(residuals: Floats) -> float:
    """In how many independent ways (pixels, bands) residuals vary. A few pixels cannot show many."""
    pixels, bands = residuals.shape
    directions = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-300)
    # The mean squared cosine between two pixels' residuals is one over that number.
    gram = directions @ directions.T if pixels < bands else directions.T @ directions
    overlap = (gram**2).sum() - ((directions**2).sum(axis=1) ** 2).sum()
    return float(np.clip((pixels * (pixels - 1) + 1) / (overlap + 1), 1, bands))


def representative_rows(spectra: Floats, class_of: Ints, most: int = MOST_SPECTRA) -> Ints:
    """The most central spectrum of each class, and then in turn the one that those before it fit worst."""
    if len(spectra) <= most:
        return np.arange(len(spectra))
    chosen = []
    for index in np.unique(class_of):
        rows = np.flatnonzero(class_of == index)
        chosen.append(rows[brightness(spectra[rows] - spectra[rows].mean(axis=0)).argmin()])
    candidates = np.argsort(brightness(spectra), kind="stable")[:: -(-len(spectra) // MOST_CANDIDATES)]
    values = spectra[candidates]
    while len(chosen) < most:
        errors = brightness(fit_mixtures(spectra[chosen], values)[1])
        if errors.max() <= 1e-9 * brightness(values).max():
            break
        chosen.append(candidates[errors.argmax()])
    return np.array(chosen)
