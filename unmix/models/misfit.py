"""Measure how far pixels lie from a library's mixtures, whatever their brightness and whichever model is used.

The *misfit* is what the library cannot explain. Part of it is noise, which is different in every band. The rest is
smooth, and comes from materials that differ from their spectra. The *free bands* are the number of bands minus the
number of spectra: the number of directions in which a residual can lie.
"""

import numpy as np

from unmix.models.base import TINY
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE, overall_noise
from unmix.prepare.pixel_sample import thin_rows
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum, Derivative
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats, Ints

PROBE_PIXELS = 2000  # the size of the sample from which a scene's misfit is judged
MOST_REPRESENTATIVES = 16  # spectra that stand for a library. The whole library would also fit what it should not.
MOST_CANDIDATES = 500  # spectra among which those representatives are looked for
NEAR_NOISE = 1.2  # a misfit of up to this many times the noise counts as noise
LEAST_MISFIT = 1e-6  # as a share of the brightness: what the rounding of values leaves
NOISE_EVENNESS = 0.9  # residuals of noise vary in this share of the free bands' directions
OUTLIER_DEVIATIONS = 7.0  # median absolute deviations, which are 4.7 standard deviations
FEWEST_FREE_BANDS = 3  # to judge a misfit by
MISFIT_DIRECTIONS = 10  # the misfit of a real scene spreads over about this many directions


def brightness(spectra: Floats) -> Floats:
    """Return the root mean square over the last axis, which is on the same scale as an RMSE."""
    return np.asarray(np.sqrt(np.mean(spectra**2, axis=-1)))


def known_noise(problem: Problem) -> Floats | None:
    """Return each band's noise, if the user stated it or the scene has enough bands and pixels to show it."""
    if problem.stated_noise is not None:
        return problem.stated_noise
    if problem.spectra.shape[1] >= FEWEST_BANDS_FOR_NOISE:
        return problem.noise
    return None


def sample_without_outliers(problem: Problem) -> Floats:
    """Return a (pixels, bands) sample without the pixels that fit far worse than the rest, such as a cloud's."""
    values = problem.sample(PROBE_PIXELS)
    if not len(values):
        return values
    misfits = brightness(_residuals_outside_span(values, problem.spectra))
    median = np.median(misfits)
    median_deviation = np.median(np.abs(misfits - median))
    limits = median + OUTLIER_DEVIATIONS * median_deviation + LEAST_MISFIT * brightness(values)
    return np.asarray(values[misfits <= limits])


def leaves_only_noise(values: Floats, problem: Problem) -> bool:
    """Tell whether the library explains (pixels, bands) values down to their noise.

    That is so if the residuals are as small as noise, or if they spread as evenly over all directions as noise does.
    """
    spectrum_count, band_count = problem.spectra.shape
    free_bands = band_count - spectrum_count
    if free_bands < FEWEST_FREE_BANDS or not len(values):
        return False

    residuals = _residuals_outside_span(values, problem.spectra)
    misfit = brightness(residuals).mean() * np.sqrt(band_count / free_bands)
    noise = known_noise(problem)
    if misfit <= LEAST_MISFIT * brightness(values).max():
        return True
    if _count_directions(residuals) >= NOISE_EVENNESS * free_bands:
        return True
    return noise is not None and bool(misfit <= NEAR_NOISE * overall_noise(noise))


def misfit_freedom(problem: Problem) -> float:
    """Return the degrees of freedom of the scene's residuals.

    A pixel's squared error, divided by this number, estimates the variance in each direction that the fit hides. For
    noise it is the number of free bands. A real misfit is smooth and does not average out, so the number falls towards
    1. Such a misfit shows that the materials vary, and they are taken to vary by its whole size.
    """
    spectrum_count, band_count = problem.spectra.shape
    free_bands = max(band_count - spectrum_count, 1)
    noise = known_noise(problem)
    residuals = _residuals_outside_span(sample_without_outliers(problem), problem.spectra)
    if noise is not None and noise.any():
        residuals /= np.maximum(noise / overall_noise(noise), 0.1)

    fewest = 1
    if isinstance(problem.transform, Continuum | Derivative):  # these transforms leave no smooth misfit
        fewest = MISFIT_DIRECTIONS
    freedom = _count_directions(residuals) ** 2 / NOISE_EVENNESS**2 / free_bands
    return float(np.clip(freedom, fewest, free_bands))


def representative_rows(spectra: Floats, class_of: Ints, most: int = MOST_REPRESENTATIVES) -> Ints:
    """Choose a few rows of (n, bands) spectra whose mixtures can stand for all the rows.

    First comes the most central spectrum of each class. Then, in turn, comes the spectrum that the chosen ones fit
    worst.
    """
    if len(spectra) <= most:
        return np.arange(len(spectra))

    chosen = []
    for class_index in np.unique(class_of):
        rows = np.flatnonzero(class_of == class_index)
        distances_from_mean = brightness(spectra[rows] - spectra[rows].mean(axis=0))
        chosen.append(rows[distances_from_mean.argmin()])

    darkest_first = np.argsort(brightness(spectra), kind="stable")
    candidate_rows = thin_rows(darkest_first, MOST_CANDIDATES)
    candidates = spectra[candidate_rows]
    while len(chosen) < most:
        errors = mixture_rmse(spectra[chosen], candidates)
        if errors.max() <= 1e-9 * brightness(candidates).max():
            break
        chosen.append(candidate_rows[errors.argmax()])
    return np.array(chosen)


def mixture_rmse(spectra: Floats, values: Floats) -> Floats:
    """Return each of (pixels, bands) values' RMSE from the nearest mixture of some spectra, at any brightness."""
    _, residuals = fit_mixtures(spectra, values)
    return brightness(residuals)


def gains_of_adding(candidates: Floats, spectra: Floats, residuals: Floats) -> Floats:
    """Estimate how much each candidate would lower each pixel's squared error, as (pixels, candidates).

    ``residuals`` are the (pixels, bands) that a fit by ``spectra`` has left.
    """
    basis = np.linalg.qr(spectra.T).Q
    new_parts = candidates - candidates @ basis @ basis.T  # what each candidate has outside the span of the spectra
    rounding = 1e-20 * (candidates**2).sum(axis=1) + TINY
    squared_lengths = np.maximum((new_parts**2).sum(axis=1), rounding)
    overlaps = np.maximum(residuals @ new_parts.T, 0)  # a weight cannot be negative
    return np.asarray(overlaps**2 / squared_lengths)


def _residuals_outside_span(values: Floats, spectra: Floats) -> Floats:
    """Return the (pixels, bands) residuals of least squares with no constraint at all."""
    return np.asarray(values - values @ np.linalg.pinv(spectra) @ spectra)


def _count_directions(residuals: Floats) -> float:
    """Estimate in how many independent directions (pixels, bands) residuals vary. A few pixels cannot show many.

    The mean squared cosine between the residuals of two pixels is one over that number.
    """
    pixel_count, band_count = residuals.shape
    unit_vectors = residuals / np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), TINY)
    # Both products have the same sum of squares, so take the smaller one.
    gram = unit_vectors @ unit_vectors.T if pixel_count < band_count else unit_vectors.T @ unit_vectors
    with_itself = ((unit_vectors**2).sum(axis=1) ** 2).sum()
    sum_of_squared_cosines = (gram**2).sum() - with_itself
    pair_count = pixel_count * (pixel_count - 1)
    return float(np.clip((pair_count + 1) / (sum_of_squared_cosines + 1), 1, band_count))
