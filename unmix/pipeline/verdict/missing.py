"""Find a material that a scene holds and that ``select`` left out of the library."""

from dataclasses import dataclass

import numpy as np

from unmix.data.library import Library
from unmix.models.base import FittedModel
from unmix.models.chosen_spectra import CLUSTERS, SAMPLE_PIXELS
from unmix.models.clusters import Clusters
from unmix.models.misfit import LEAST_MISFIT, brightness, gains_of_adding
from unmix.models.mixing_forms import CLEARLY_BETTER, held_out_errors
from unmix.models.transformed import transformed_problem
from unmix.prepare.mineral_names import mineral_of, minerals_of
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum, Transform
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats, Ints

# A cluster of pixels lacks a spectrum if adding the spectrum leaves at most some share of the RMSE,
# and if the spectrum then gives at least some share of the signal.
MOST_RMSE_LEFT = 0.5
LEAST_SIGNAL_SHARE = 1 / 3

LEAST_RMSE_TIMES_NOISE = 2.0  # a cluster that fits better than this lacks nothing
LEAST_PIXEL_SHARE = 0.005
TRIED_PER_CLUSTER = 20
MOST_SUGGESTIONS = 3
MOST_PIXELS_FOR_STAND_IN = 500


@dataclass(frozen=True)
class MissingMaterial:
    """A material that the selected spectra lack.

    Attributes
    ----------
    names : tuple of str
        The unselected spectra that would help most, with the best first and only one for each mineral.
    share : float
        The share of the pixels that lack a spectrum.
    stand_in : str
        The selected material that those pixels get most of instead.
    row, col : int
        A typical one of those pixels.
    """

    names: tuple[str, ...]
    share: float
    stand_in: str
    row: int
    col: int


def find_missing(model: FittedModel, problem: Problem, unselected: Library | None) -> MissingMaterial | None:
    """Try each unselected spectrum on clusters of similar pixels, whose brightness may vary freely."""
    if unselected is None or _fits_anything(problem):
        return None
    candidates = _other_materials(unselected, problem)
    if candidates is None:
        return None
    pixels = problem.sample(SAMPLE_PIXELS)
    if len(pixels) == 0:
        return None

    transform = problem.transformed(_transform_for_comparing(model, problem)).apply_transform
    used_bands = problem.screen.used
    spectra = transform(model.library.spectra[:, used_bands] / problem.unit)
    transformed_pixels = transform(pixels)
    candidate_spectra = transform(candidates.spectra[:, used_bands] * problem.library.factor / problem.unit)

    clusters = Clusters.of(pixels, CLUSTERS, transform)
    noise_of_means = problem.scene_noise / problem.unit / np.sqrt(clusters.sizes)
    noise = noise_of_means + LEAST_MISFIT * brightness(transformed_pixels).max()
    gains = _gains_by_cluster(spectra, candidate_spectra, clusters, noise)
    lacks_a_spectrum = gains.max(axis=1)[clusters.members] > 0
    share = float(lacks_a_spectrum.mean())
    if share < LEAST_PIXEL_SHARE:
        return None

    suggested = _most_helpful(candidates, total_gains=clusters.sizes @ gains)
    helped_pixels = np.flatnonzero(gains[clusters.members, suggested[0]] > 0)
    example = _pixel_of_median_misfit(spectra, transformed_pixels, helped_pixels)
    row, col = problem.places(SAMPLE_PIXELS)[example].tolist()
    return MissingMaterial(
        names=tuple(candidates.names[index] for index in suggested),
        share=share,
        stand_in=_largest_material(model, pixels, helped_pixels),
        row=row,
        col=col,
    )


def _fits_anything(problem: Problem) -> bool:
    """Tell whether a model mixes so many spectra at once, over half as many as there are bands, that anything fits."""
    spectrum_count, band_count = problem.spectra.shape
    return 2 * spectrum_count > band_count and not problem.needs.chooses


def _other_materials(unselected: Library, problem: Problem) -> Library | None:
    """Return the spectra that cover all used bands, and are not just further samples of a selected mineral."""
    resampled = unselected.resample(problem.library.bands)
    minerals = minerals_of(resampled)
    selected_minerals = set(minerals_of(problem.library))
    names_tell_nothing = set(minerals) == selected_minerals  # as with "spectrum 1", "spectrum 2" and so on
    is_other_mineral = [names_tell_nothing or mineral not in selected_minerals for mineral in minerals]
    is_complete = np.isfinite(resampled.spectra[:, problem.screen.used]).all(axis=1)
    rows = np.flatnonzero(np.logical_and(is_complete, is_other_mineral))
    if len(rows) == 0:
        return None
    return resampled.take(rows)


def _transform_for_comparing(model: FittedModel, problem: Problem) -> Transform | None:
    """Return the model's transform, or else continuum removal if the spectra fit only the scene's absorptions.

    In that case almost any further spectrum would help with the continuum.
    """
    if model.transform is not None:
        return model.transform
    if problem.needs.chooses:
        return None
    if held_out_errors(problem).get(Continuum.name, 1) < CLEARLY_BETTER:
        return transformed_problem(Continuum.name, problem).transform
    return None


def _gains_by_cluster(spectra: Floats, candidates: Floats, clusters: Clusters, noise: Floats) -> Floats:
    """Return (clusters, candidates) with the squared error that each candidate removes from each cluster's mean.

    ``noise`` has a value for each cluster. Only the likeliest candidates are tried, and only where the fit is poor.
    """
    _, residuals = fit_mixtures(spectra, clusters.means)
    rough_gains = gains_of_adding(candidates, spectra, residuals)
    likeliest = np.argsort(-rough_gains, axis=1, kind="stable")[:, :TRIED_PER_CLUSTER]

    gains = np.zeros((len(residuals), len(candidates)))
    for cluster in np.flatnonzero(brightness(residuals) > LEAST_RMSE_TIMES_NOISE * noise):
        for index in likeliest[cluster]:
            gains[cluster, index] = _gain(spectra, candidates[index], clusters.means[cluster], residuals[cluster])
    return gains


def _gain(spectra: Floats, candidate: Floats, pixel: Floats, residual: Floats) -> float:
    """Return the squared error that a further spectrum removes from a pixel, or 0 if the pixel does not lack it."""
    extended = np.vstack([spectra, candidate])
    weights, new_residuals = fit_mixtures(extended, pixel[None])
    error_before = residual @ residual
    error_after = new_residuals[0] @ new_residuals[0]
    signals = weights[0] * brightness(extended)
    if error_after < MOST_RMSE_LEFT**2 * error_before and signals[-1] > LEAST_SIGNAL_SHARE * signals.sum():
        return float(error_before - error_after)
    return 0.0


def _most_helpful(candidates: Library, total_gains: Floats) -> list[int]:
    """Return the positions of the best candidates, one for each mineral. Each gains over a quarter of the best gain."""
    helpful_count = np.sum(total_gains > total_gains.max() / 4)
    best_by_mineral: dict[str, int] = {}
    for index in np.argsort(-total_gains, kind="stable")[:helpful_count]:
        best_by_mineral.setdefault(mineral_of(candidates.names[index]), index)
    return list(best_by_mineral.values())[:MOST_SUGGESTIONS]


def _pixel_of_median_misfit(spectra: Floats, pixels: Floats, among: Ints) -> int:
    """Return the position of the pixel whose misfit is the median, ``among`` some of the (pixels, bands)."""
    _, residuals = fit_mixtures(spectra, pixels[among])
    by_misfit = brightness(residuals).argsort()
    return int(among[by_misfit[len(among) // 2]])


def _largest_material(model: FittedModel, pixels: Floats, among: Ints) -> str:
    """Return the material that a model finds most of, ``among`` some of the (pixels, bands)."""
    step = 1 + len(among) // MOST_PIXELS_FOR_STAND_IN
    fractions = model.apply_alone(pixels[among[::step]])["abundances"][: len(model.materials)]
    return model.materials[int(np.nansum(fractions, axis=1).argmax())]
