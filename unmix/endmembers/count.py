"""Count the materials in a scene, and gather the evidence that the report plots."""

from typing import NamedTuple

import numpy as np

from unmix.data.origins import Count, CountTrial
from unmix.endmembers.cloud import Cloud, principal_axes
from unmix.endmembers.extractor import Found
from unmix.endmembers.refined import Refiner
from unmix.endmembers.refining.distances import distances_from_mixtures, least_needed
from unmix.endmembers.refining.pure_means import SPARE
from unmix.prepare.noise import overall_noise, regression_residuals
from unmix.prepare.pixel_sample import thin_rows
from unmix.utils.arrays import Floats

MOST_BY_RANK = 20  # materials. A higher rank is not taken for a count.
PIXELS_PER_MATERIAL = 4  # at least
CURVE_PIXELS = 3000  # on which the errors of the curve are measured
HYSIME_FLOOR = 1e-5  # of the mean power of a band's signal. The authors' code adds that to the power of the noise.

# The reasons for a count, as the user reads them.
TOO_LITTLE_DATA = "there are too few pixels or bands to tell more apart"
ONLY_NOISE_IS_LEFT = "they explain the scene down to its noise"
ONLY_VARIANTS_ARE_LEFT = "further ones are variants of these, or very rare"


class SceneCount(NamedTuple):
    """The number of materials that a scene itself shows, without the curve of evidence, which takes longer."""

    endmembers: int
    reason: str
    is_final: bool = False
    """Whether the number would stay the same if the pixels of a rare material were added."""


def count_scene(refiner: Refiner) -> SceneCount:
    """Count the materials that stand above the noise or, where materials vary, those that are distinct."""
    most = _most_materials(refiner.cloud)
    if most == 1:
        return SceneCount(1, TOO_LITTLE_DATA)
    count_by_rank = refiner.faces.rank + len(refiner.faces.rare)
    if count_by_rank <= min(MOST_BY_RANK, most) and refiner.faces.rank_counts_materials():
        return SceneCount(count_by_rank, ONLY_NOISE_IS_LEFT)
    means = refiner.means
    count = min(means.material_count, most)
    return SceneCount(count, ONLY_VARIANTS_ARE_LEFT, is_final=means.are_materials(means.counted_sets[count]))


def count_materials(refiner: Refiner, method: str) -> Count:
    """Count the materials by a method, and gather the evidence.

    ``method`` is "elbow" or "hysime". With "elbow", the count comes with a curve: how well sets of endmembers fit the
    pixels, from one endmember to a few more than the count.
    """
    cloud = refiner.cloud
    noise = overall_noise(cloud.noise)
    if method == "hysime":
        count = max(min(_hysime(cloud), _most_materials(cloud), len(cloud.mean) - 1), 1)
        return Count(count, reason="HySime finds this many signal dimensions", curve=(), noise=noise)

    scene_count = count_scene(refiner)
    sample = Cloud(thin_rows(cloud.pixels, CURVE_PIXELS))
    mean_alone = Found(cloud.mean[None], members=[])
    sets = [mean_alone, *_sets_for_curve(refiner, scene_count, sample)]
    curve = tuple(_trial(sample, found) for found in sets)
    return Count(scene_count.endmembers, scene_count.reason, curve, noise)


def _most_materials(cloud: Cloud) -> int:
    """Return the largest count that a cloud has enough bands and pixels for."""
    return max(1, min(len(cloud.mean), len(cloud) // PIXELS_PER_MATERIAL))


def _sets_for_curve(refiner: Refiner, scene_count: SceneCount, sample: Cloud) -> list[Found]:
    """Return sets from two endmembers to a few more than the count, by the method that gave the count."""
    if scene_count.reason == TOO_LITTLE_DATA:
        return []
    random = np.random.default_rng(0)  # only the curve depends on it
    largest_size = scene_count.endmembers + SPARE
    if scene_count.reason == ONLY_NOISE_IS_LEFT:
        largest_set = refiner.faces.find(min(largest_size, _most_materials(refiner.cloud)), random)
        return _best_subsets(sample, largest_set)
    sets = refiner.means.counted_sets
    return [refiner.means.describe(sets[size], random, splits=1) for size in sorted(sets) if size <= largest_size]


def _hysime(cloud: Cloud) -> int:
    """Count the directions with more signal power than noise power (HySime; Bioucas-Dias and Nascimento 2008)."""
    residuals = regression_residuals(cloud.pixels)
    signal = cloud.pixels - residuals
    signal_powers, axes = principal_axes(signal.T @ signal / len(cloud))
    total_power = ((axes @ cloud.correlation) * axes).sum(axis=1)
    noise_power = axes**2 @ (residuals**2).mean(axis=0) + HYSIME_FLOOR * signal_powers.mean()
    return int((total_power > 2 * noise_power).sum())


def _best_subsets(cloud: Cloud, found: Found) -> list[Found]:
    """Return subsets of every size from two endmembers up to all, by leaving out the least needed in turn."""
    vertices, points = _in_span_of(found.spectra, cloud)
    rivals = found.paired_rivals()
    kept = list(range(len(vertices)))
    subsets = []
    while len(kept) > 1:
        subsets.append(Found(found.spectra[kept], members=[], rivals=[rival[kept] for rival in rivals]))
        del kept[least_needed(vertices[kept], points[:, ::6])]
    return subsets[::-1]


def _trial(cloud: Cloud, found: Found) -> CountTrial:
    """Measure how well one set of endmembers fits the pixels, and how stable it is. That is one point of the curve."""
    vertices, points = _in_span_of(found.spectra, cloud)
    squared_lengths = np.einsum("ij,ij->i", cloud.pixels, cloud.pixels)
    outside_span = np.sqrt(np.maximum(squared_lengths - (points**2).sum(axis=0), 0))
    within_span = distances_from_mixtures(vertices, points, sum_to_one=True)
    within_span_if_scaled = distances_from_mixtures(vertices, points, sum_to_one=False)
    root_of_bands = np.sqrt(len(cloud.mean))
    return CountTrial(
        endmembers=len(vertices),
        rmse=float(np.hypot(within_span, outside_span).mean() / root_of_bands),
        scaled_rmse=float(np.hypot(within_span_if_scaled, outside_span).mean() / root_of_bands),
        variation=max(found.variations()),
    )


def _in_span_of(spectra: Floats, cloud: Cloud) -> tuple[Floats, Floats]:
    """Project spectra and pixels onto the span of the spectra, as (n, d) vertices and (d, pixels) points."""
    basis = np.linalg.qr(spectra.T).Q
    return spectra @ basis, basis.T @ cloud.pixels.T
