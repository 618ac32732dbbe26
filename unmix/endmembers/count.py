"""Count the materials in a scene, and gather the evidence that the report plots."""

import numpy as np

from unmix.data.origins import Count, CountTrial
from unmix.endmembers.cloud import Cloud, principal_axes
from unmix.endmembers.distances import distances_from_mixtures, least_needed
from unmix.endmembers.extractor import Found
from unmix.endmembers.pure_means import SPARE
from unmix.endmembers.refined import Refiner
from unmix.prepare.noise import overall_noise, regression_residuals
from unmix.prepare.pixel_sample import thin_rows
from unmix.utils.arrays import Floats

MOST_BY_RANK = 20  # materials. A higher rank is not taken for a count.
PIXELS_PER_MATERIAL = 4  # at least
CURVE_PIXELS = 3000  # on which the errors of the curve are measured


def count_materials(refiner: Refiner, method: str) -> Count:
    """Count the materials that stand above the noise or, where materials vary, those that are distinct.

    ``method`` is "elbow" or "hysime". With "elbow", the count comes with a curve: how well sets of endmembers fit the
    pixels, from one endmember to a few more than the count.
    """
    cloud = refiner.cloud
    bands = len(cloud.mean)
    most = max(1, min(bands, len(cloud) // PIXELS_PER_MATERIAL))
    noise = overall_noise(cloud.noise)
    if method == "hysime":
        count = max(min(_hysime(cloud), most, bands - 1), 1)
        return Count(count, reason="HySime finds this many signal dimensions", curve=(), noise=noise)

    random = np.random.default_rng(0)  # only the curve depends on it
    sample = Cloud(thin_rows(cloud.pixels, CURVE_PIXELS))
    count_by_rank = refiner.faces.rank + len(refiner.faces.rare)
    if most == 1:
        count = 1
        reason = "there are too few pixels or bands to tell more apart"
        sets = []
    elif count_by_rank <= min(MOST_BY_RANK, most) and refiner.faces.rank_counts_materials():
        count = count_by_rank
        reason = "they explain the scene down to its noise"
        largest_set = refiner.faces.find(min(count + SPARE, most), random)
        sets = _best_subsets(sample, largest_set)
    else:
        means = refiner.means(2)
        count = min(means.count_materials(), most)
        reason = "further ones are variants of these, or very rare"
        sets = [means.find(size, random, splits=1) for size in sorted(means.sets) if size <= count + SPARE]

    mean_alone = Found(cloud.mean[None], members=[])
    curve = tuple(_trial(sample, found) for found in [mean_alone, *sets])
    return Count(count, reason, curve, noise)


def _hysime(cloud: Cloud) -> int:
    """Count the directions with more signal power than noise power (HySime; Bioucas-Dias and Nascimento 2008)."""
    signal = cloud.pixels - regression_residuals(cloud.pixels)
    axes = principal_axes(signal.T @ signal / len(cloud)).directions
    total_power = ((axes @ cloud.correlation) * axes).sum(axis=1)
    twice_noise_power = 2 * axes**2 @ cloud.noise**2
    return int((total_power > twice_noise_power).sum())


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
