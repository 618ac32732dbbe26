"""How many materials a scene holds."""

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.endmembers import Count, Step
from unmix.core.library import spectral_angles
from unmix.endmembers.averaging import typical_spectra
from unmix.endmembers.cloud import Cloud, Found, principal_axes
from unmix.endmembers.refined import CleanCloud
from unmix.endmembers.selection import Subspace, distances
from unmix.scene.noise import overall_noise, regression_residuals

MOST_BY_RANK, MOST_BY_ELBOW = 20, 12
CURVE_PIXELS = 3000
LOOK_AHEAD = 2
# Varying materials trail off through many components that are only a few times the noise's edge.
FAINT, MOST_FAINT = 6.0, 4
SAME_MATERIAL = 2.5  # degrees
MOST_VARIATION = 10.0  # degrees
# What one more endmember must explain. The first two are shares of the scene's whole spread.
LEAST_SCALED_GAIN = 0.02
LEAST_LINEAR_GAIN = 0.15  # for a dark material, which a model with free brightness does not miss
LEAST_RELATIVE_GAIN = 0.15  # of the error that was left


def count_materials(cleaned_cloud: CleanCloud, method: str = "elbow") -> Count:
    """Count the materials that stand above the noise or, where they vary, those that explain enough more."""
    whole, random = cleaned_cloud.clean, np.random.default_rng(0)  # so that no seed changes the count
    rows = np.sort(random.permutation(len(whole))[:CURVE_PIXELS])
    cloud = whole if len(rows) == len(whole) else Cloud(whole.pixels[rows], whole.noise)
    most = max(1, min(len(cloud.mean) - 1, len(cloud) // 4))
    noise = overall_noise(whole.noise)
    if method == "hysime":
        return Count(min(max(hysime(whole), 1), most), "HySime finds so many signal dimensions", (), noise)

    curve = [_step(cloud, Found(cloud.mean[None], []))]
    rank = max(cleaned_cloud.common.signal_rank, 1) + len(cleaned_cloud.rare)
    if rank <= min(MOST_BY_RANK, most) and _is_exact_count(cleaned_cloud, rank, random):
        if spare := cleaned_cloud.by_faces(min(rank + LOOK_AHEAD, most), random):
            curve += [_step(cloud, subset) for subset in _best_subsets(cloud, spare)]
        return Count(rank, "they explain the scene down to its noise", tuple(curve), noise)

    chosen = min(2, most)
    for count in range(2, min(MOST_BY_ELBOW, most) + 1):
        step = _step(cloud, typical_spectra(Subspace(cloud, count), random, thorough=False))
        if _is_worthwhile(step, curve, noise):
            chosen = count
        curve.append(step)
        if count >= chosen + LOOK_AHEAD:
            break
    return Count(chosen, "further ones explain little more, or depend on the start", tuple(curve), noise)


def _is_exact_count(cleaned_cloud: CleanCloud, rank: int, random: np.random.Generator) -> bool:
    cloud = cleaned_cloud.common
    if (cloud.white_axes[0][: cloud.signal_rank] < FAINT * cloud.noise_edge).sum() > MOST_FAINT:
        return False
    found = cleaned_cloud.by_faces(rank, random, strict=True)
    if found is None:
        return False
    return bool((spectral_angles(found.spectra, found.spectra)[np.triu_indices(rank, 1)] > SAME_MATERIAL).all())


def _is_worthwhile(step: Step, fewer: list[Step], noise: float) -> bool:
    def gains(now: float, before: float, least: float) -> bool:
        spread, before, now = (np.sqrt(max(error**2 - noise**2, 0)) for error in (fewer[0].rmse, before, now))
        return bool(before - now > max(least * spread, LEAST_RELATIVE_GAIN * before, 0.3 * noise))

    return step.variation < MOST_VARIATION and (
        gains(step.scaled_rmse, min(other.scaled_rmse for other in fewer), LEAST_SCALED_GAIN)
        or gains(step.rmse, min(other.rmse for other in fewer), LEAST_LINEAR_GAIN)
    )


def _in_span(cloud: Cloud, spectra: Floats) -> tuple[Floats, Floats]:
    basis = np.linalg.qr(spectra.T)[0]
    return spectra @ basis, basis.T @ cloud.pixels.T


def _step(cloud: Cloud, found: Found) -> Step:
    vertices, points = _in_span(cloud, found.spectra)
    outside = np.sqrt(np.maximum(np.einsum("ij,ij->i", cloud.pixels, cloud.pixels) - (points**2).sum(axis=0), 0))
    errors = [np.hypot(distances(vertices, points, sum_to_one), outside).mean() for sum_to_one in (True, False)]
    rmse, scaled_rmse = np.divide(errors, np.sqrt(len(cloud.mean))).tolist()
    return Step(len(vertices), rmse, scaled_rmse, max(found.variations()))


def _best_subsets(cloud: Cloud, found: Found) -> list[Found]:
    """From two endmembers up to all, by leaving out the least missed in turn."""
    vertices, points = _in_span(cloud, found.spectra)
    kept, subsets = list(range(len(vertices))), []
    while len(kept) > 1:
        subsets.append(Found(found.spectra[kept], [], [rival[kept] for rival in found.paired_rivals()]))
        losses = [
            distances(np.delete(vertices[kept], i, axis=0), points[:, ::6], True).mean() for i in range(len(kept))
        ]
        del kept[int(np.argmin(losses))]
    return subsets[::-1]


def hysime(cloud: Cloud) -> int:
    """HySime (Bioucas-Dias and Nascimento 2008): the directions with more signal power than noise power."""
    signal = cloud.pixels - regression_residuals(cloud.pixels)
    axes = principal_axes(signal.T @ signal / len(cloud))[1]
    power = ((axes @ cloud.correlation) * axes).sum(axis=1)
    return int((power > 2 * axes**2 @ cloud.noise**2).sum())
