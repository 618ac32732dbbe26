"""How far pixels lie from a library, whatever their brightness and whichever model is used."""

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.kernels.least_squares import fit_mixtures
from unmix.prepare.noise import overall_noise
from unmix.prepare.problem import Problem

PROBE_PIXELS = 2000
MOST_SPECTRA = 16  # a whole library would also fit what it should not
MOST_CANDIDATES = 500
FEWEST_BANDS_FOR_NOISE = 20  # with fewer, what the other bands cannot predict is mostly signal
NEAR_NOISE = 1.2
LEAST_MISFIT = 1e-6  # of the brightness: the rounding of values
SMOOTH, EVEN = 0.25, 0.9  # the share of their freedom that residuals use
FEWEST_FREE_BANDS = 3


def brightness(spectra: Floats) -> Floats:
    """The root mean square over the last axis, which is the scale of an RMSE."""
    return np.asarray(np.sqrt(np.mean(spectra**2, axis=-1)))


def gram_matrix(values: Floats) -> Floats:
    """The smaller of VᵀV and VVᵀ, which have the same eigenvalues but for zeros."""
    return values @ values.T if len(values) < values.shape[1] else values.T @ values


def brighter_pixels(problem: Problem) -> Floats:
    """Dark water fits well under any model, so the brighter part of a scene sets the standard."""
    values = problem.sample(PROBE_PIXELS)
    levels = brightness(values)
    return values[levels >= min(levels.mean(), levels.max())] if len(values) else values


def known_noise(problem: Problem) -> Floats | None:
    """Each band's noise, where it is stated or the scene can show it."""
    if problem.stated_noise is not None:
        return problem.stated_noise
    return problem.noise if problem.spectra.shape[1] >= FEWEST_BANDS_FOR_NOISE else None


def leaves_only_noise(values: Floats, spectra: Floats, problem: Problem) -> bool:
    """Whether all that some spectra cannot explain in (pixels, bands) values is noise, by its size or its evenness."""
    free = spectra.shape[1] - len(spectra)
    if free < FEWEST_FREE_BANDS or not len(values):
        return False
    residuals = values - values @ np.linalg.pinv(spectra) @ spectra
    misfit, noise = brightness(residuals).mean() * np.sqrt(spectra.shape[1] / free), known_noise(problem)
    if misfit <= LEAST_MISFIT * brightness(values).max() or effective_freedom(residuals) >= EVEN * free:
        return True
    return noise is not None and bool(misfit <= NEAR_NOISE * overall_noise(noise))


def effective_freedom(residuals: Floats) -> float:
    """In how many independent ways (pixels, bands) residuals vary.

    Noise has as many as there are bands. A real misfit is smooth and has only a few, so it does not average out.
    """
    pixels, bands = residuals.shape
    if pixels < 2:
        return float(bands)
    directions = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), 1e-300)
    # The mean squared cosine between two pixels' residuals is one over that number.
    overlap = (gram_matrix(directions) ** 2).sum() - ((directions**2).sum(axis=1) ** 2).sum()
    return float(np.clip(pixels * (pixels - 1) / max(overlap, 1e-300), 1, bands))


def representatives(spectra: Floats, class_of: Ints) -> Floats:
    """The most central spectrum of each class, and then in turn the one that those before it fit worst."""
    if len(spectra) <= MOST_SPECTRA:
        return spectra
    chosen = []
    for index in np.unique(class_of):
        rows = np.flatnonzero(class_of == index)
        chosen.append(rows[brightness(spectra[rows] - spectra[rows].mean(axis=0)).argmin()])
    candidates = np.argsort(brightness(spectra), kind="stable")[:: -(-len(spectra) // MOST_CANDIDATES)]
    values = spectra[candidates]
    while len(chosen) < MOST_SPECTRA:
        errors = brightness(fit_mixtures(spectra[chosen], values)[1])
        if errors.max() <= 1e-9 * brightness(values).max():
            break
        chosen.append(candidates[errors.argmax()])
    return spectra[chosen]
