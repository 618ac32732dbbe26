"""How many materials a scene holds."""

import numpy as np

from unmix.data.origins import Count, CountTrial
from unmix.endmembers.cloud import Cloud, Found, principal_axes
from unmix.endmembers.fitting import distances, least_needed
from unmix.endmembers.refined import Refiner
from unmix.endmembers.selection import SPARE
from unmix.prepare.noise import overall_noise, regression_residuals
from unmix.utils.arrays import Floats

MOST_BY_RANK = 20
CURVE_PIXELS = 3000


def count_materials(refiner: Refiner, method: str = "elbow") -> Count:
    """Count the materials that stand above the noise or, where they vary, those that are distinct."""
    cloud, random = refiner.clean, np.random.default_rng(0)  # only the curve depends on it
    most = max(1, min(len(cloud.mean), len(cloud) // 4))
    noise = overall_noise(cloud.noise)
    if method == "hysime":
        count = max(min(hysime(cloud), most, len(cloud.mean) - 1), 1)
        return Count(count, "HySime finds so many signal dimensions", (), noise)

    sample = Cloud(cloud.pixels[:: -(-len(cloud) // CURVE_PIXELS)])
    faces = refiner.faces
    if most == 1:
        count, reason, sets = 1, "there are too few pixels or bands to tell more apart", []
    elif (count := faces.rank + len(faces.rare)) <= min(MOST_BY_RANK, most) and faces.rank_is_count():
        reason = "they explain the scene down to its noise"
        sets = _best_subsets(sample, faces.find(min(count + SPARE, most), random))
    else:
        selection = refiner.selection(2)
        count, reason = min(selection.materials(), most), "further ones are variants of these, or very rare"
        sizes = [size for size in sorted(selection.sets) if size <= count + SPARE]
        sets = [selection.found(size, random, splits=1) for size in sizes]
    return Count(count, reason, tuple(_step(sample, found) for found in [Found(cloud.mean[None], []), *sets]), noise)


def _in_span(cloud: Cloud, spectra: Floats) -> tuple[Floats, Floats]:
    basis = np.linalg.qr(spectra.T)[0]
    return spectra @ basis, basis.T @ cloud.pixels.T


def _step(cloud: Cloud, found: Found) -> CountTrial:
    vertices, points = _in_span(cloud, found.spectra)
    outside = np.sqrt(np.maximum(np.einsum("ij,ij->i", cloud.pixels, cloud.pixels) - (points**2).sum(axis=0), 0))
    errors = [np.hypot(distances(vertices, points, sum_to_one), outside).mean() for sum_to_one in (True, False)]
    rmse, scaled_rmse = np.divide(errors, np.sqrt(len(cloud.mean))).tolist()
    return CountTrial(len(vertices), rmse, scaled_rmse, max(found.variations()))


def _best_subsets(cloud: Cloud, found: Found) -> list[Found]:
    """From two endmembers up to all, by leaving out the least missed in turn."""
    vertices, points = _in_span(cloud, found.spectra)
    kept, subsets = list(range(len(vertices))), []
    while len(kept) > 1:
        subsets.append(Found(found.spectra[kept], [], [rival[kept] for rival in found.paired_rivals()]))
        del kept[least_needed(vertices[kept], points[:, ::6])]
    return subsets[::-1]


def hysime(cloud: Cloud) -> int:
    """HySime (Bioucas-Dias and Nascimento 2008): the directions with more signal power than noise power."""
    signal = cloud.pixels - regression_residuals(cloud.pixels)
    axes = principal_axes(signal.T @ signal / len(cloud))[1]
    power = ((axes @ cloud.correlation) * axes).sum(axis=1)
    return int((power > 2 * axes**2 @ cloud.noise**2).sum())
