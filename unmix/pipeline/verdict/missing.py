"""Materials that a scene holds and that `select` left out."""

from dataclasses import dataclass

import numpy as np

from unmix.data.library import Library
from unmix.models.base import FittedModel
from unmix.models.choosing import CLUSTERS, SAMPLE_PIXELS
from unmix.models.clusters import Clusters, gains_of_adding
from unmix.models.held_out import CLEARLY_BETTER, held_out_errors
from unmix.models.misfit import LEAST_MISFIT, brightness
from unmix.models.transformed import under
from unmix.prepare.classes import mineral_of, minerals_of
from unmix.prepare.problem import Problem
from unmix.prepare.transforms import Continuum, Transform
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats

ERROR_LEFT = 0.5  # a spectrum is missed where it would take so much of the RMSE away
LEAST_SIGNAL = 1 / 3  # and would give so much of the signal
LEAST_PIXELS = 0.005
ABOVE_NOISE = 2.0
TRIED, LISTED = 20, 3


@dataclass(frozen=True)
class Missing:
    names: tuple[str, ...]
    """The spectra that would help most, the best first, and one for each mineral."""
    share: float
    """Of the pixels."""
    stand_in: str
    """The material that those pixels get most of in its place."""
    row: int
    col: int


def find_missing(model: FittedModel, problem: Problem, unselected: Library | None) -> Missing | None:
    """Try each unselected spectrum on groups of like pixels, with brightness free."""
    if unselected is None or (2 * len(problem.spectra) > problem.spectra.shape[1] and not problem.needs.chooses):
        return None  # so many spectra fit anything
    if (spare := _other_materials(unselected, problem)) is None or not len(plain := problem.sample(SAMPLE_PIXELS)):
        return None
    in_form = problem.transformed(_form(model, problem))
    spectra, values = (
        in_form.in_form(model.library.spectra[:, problem.screen.used] / problem.unit),
        in_form.in_form(plain),
    )
    candidates = in_form.in_form(spare.spectra[:, problem.screen.used] * problem.library.factor / problem.unit)
    clusters = Clusters.of(plain, CLUSTERS, in_form.in_form)
    residuals = fit_mixtures(spectra, clusters.means)[1]
    noise = problem.scene_noise / problem.unit / np.sqrt(clusters.sizes) + LEAST_MISFIT * brightness(values).max()
    likeliest = np.argsort(-gains_of_adding(candidates, spectra, residuals), axis=1, kind="stable")[:, :TRIED]

    gains = np.zeros((len(residuals), len(candidates)))
    for index in np.flatnonzero(brightness(residuals) > ABOVE_NOISE * noise):
        for row in likeliest[index]:
            gains[index, row] = _gain(spectra, candidates[row], clusters.means[index], residuals[index])
    is_hit = gains.max(axis=1)[clusters.members] > 0
    if is_hit.mean() < LEAST_PIXELS:
        return None
    worth = clusters.sizes @ gains
    of_mineral: dict[str, int] = {}
    for row in np.argsort(-worth, kind="stable")[: np.sum(worth > worth.max() / 4)]:
        of_mineral.setdefault(mineral_of(spare.names[row]), row)
    best = list(of_mineral.values())[:LISTED]
    members = np.flatnonzero(gains[clusters.members, best[0]] > 0)
    example = members[brightness(fit_mixtures(spectra, values[members])[1]).argsort()[len(members) // 2]]
    fractions = model.apply_alone(plain[members[:: 1 + len(members) // 500]])["abundances"][: len(model.materials)]
    stand_in = model.materials[np.nansum(fractions, axis=1).argmax()]
    row, col = problem.places(SAMPLE_PIXELS)[example].tolist()
    return Missing(tuple(spare.names[index] for index in best), float(is_hit.mean()), stand_in, row, col)


def _other_materials(unselected: Library, problem: Problem) -> Library | None:
    """The spectra that have all bands, and are not just further samples of a mineral that was selected."""
    spare = unselected.resample(problem.library.bands)
    minerals, selected = minerals_of(spare), set(minerals_of(problem.library))
    is_other = [mineral not in selected or {*minerals} == selected for mineral in minerals]  # or 'spectrum 7'
    is_whole = np.isfinite(spare.spectra[:, problem.screen.used]).all(axis=1)
    rows = np.flatnonzero(np.logical_and(is_whole, is_other))
    return spare.take(rows) if len(rows) else None


def _form(model: FittedModel, problem: Problem) -> Transform | None:
    """Where the spectra fit only the absorptions, almost any other would help with the rest."""
    if model.transform:
        return model.transform
    is_mineral = not problem.needs.chooses and held_out_errors(problem).get(Continuum.name, 1) < CLEARLY_BETTER
    return under(Continuum.name, problem).transform if is_mineral else None


def _gain(spectra: Floats, candidate: Floats, pixel: Floats, residual: Floats) -> float:
    """How much of the squared error a further spectrum takes away, if that is enough for it to be missed."""
    together = np.vstack([spectra, candidate])
    weights, left = fit_mixtures(together, pixel[None])
    signal, before, after = weights[0] * brightness(together), residual @ residual, left[0] @ left[0]
    return float(before - after) if after < ERROR_LEFT**2 * before and signal[-1] > LEAST_SIGNAL * signal.sum() else 0.0
