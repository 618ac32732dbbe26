"""From a pool of pixels to endmembers, with their origins and their spread."""

from dataclasses import replace

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.origins import Count, Origin
from unmix.endmembers import EXTRACTORS
from unmix.endmembers.base import Extractor
from unmix.endmembers.cloud import Cloud, Found
from unmix.endmembers.count import count_materials
from unmix.endmembers.minimum_volume import MinimumVolume
from unmix.endmembers.outliers import FEWEST_PIXELS
from unmix.endmembers.pool import Pool, require_few_bands
from unmix.endmembers.refined import Refined, Refiner
from unmix.models.misfit import PROBE_PIXELS
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE
from unmix.prepare.screening.components import noise_of_components
from unmix.prepare.units.values import looks_like_radiance
from unmix.solver.least_squares import fit_mixtures
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.names import numbered_names

DEVIATIONS = 32
FEW_PIXELS = 10
RESOLUTION = 1e-7  # of float32, which most cubes are at best


def count_pool(pool: Pool, counter: str) -> Count:
    pool = pool.without_copies()
    return count_materials(Refiner(_cloud_of(pool, _sensor_offset(pool))), counter)


def extract(pool: Pool, wanted: int | None, extractor: Extractor, counter: str) -> tuple[Endmembers, bool]:
    """Find so many endmembers, or count them first, darkest first. Also give `Found.is_complete`."""
    pool = pool.without_copies()
    offset = _sensor_offset(pool)
    cloud = _cloud_of(pool, offset)
    _require_enough(cloud, wanted or 1)
    refiner = None if wanted else Refiner(cloud)
    count = count_materials(refiner, counter) if refiner else None
    number, random = count.endmembers if count else wanted or 1, np.random.default_rng(extractor.seed)
    if number == 1:
        found = Found(cloud.mean[None], [np.arange(len(cloud))], variable=True, method="the mean of all pixels")
    elif refiner and type(extractor) is Refined:  # the count has done most of its work
        found = refiner.find(number, random)
    elif number > len(cloud.mean):
        found = _find_with_constant_band(extractor, cloud, number, random)
    else:
        found = extractor.find(cloud, number, random)

    if count:  # for the chosen number, the curve shows what these very endmembers do
        variation = max(found.variations())
        curve = (replace(step, variation=variation) if step.endmembers == number else step for step in count.curve)
        count = replace(count, curve=tuple(curve))
    origins, supports = [], found.support or [len(members) for members in found.members]
    for spectrum, members, variation, support in zip(
        found.spectra + offset, found.members, found.variations(), supports, strict=True
    ):
        members = members[np.argsort(np.linalg.norm(pool.pixels[members] - spectrum, axis=1), kind="stable")]
        scenes = None if pool.scenes is None else pool.scenes[members]
        positions = None if np.isnan(pool.positions[members]).all() else pool.positions[members]
        origins.append(Origin(pool.places[members], positions, scenes, variation, support=support))
    spectra = np.full((number, pool.bands.count), np.nan)
    deviations = np.zeros((number, DEVIATIONS, pool.bands.count))
    spectra[:, pool.used], deviations[..., pool.used] = found.spectra + offset, _deviations(cloud, found, random)
    order = np.argsort(found.spectra.mean(axis=1), kind="stable")
    endmembers = Endmembers(
        spectra[order],
        numbered_names(number),
        pool.bands,
        origins=tuple(origins[index] for index in order),
        count=count,
        extractor=found.method or EXTRACTORS.name_of(extractor),
        deviations=deviations[order],
    )
    return endmembers, found.is_complete


def _sensor_offset(pool: Pool) -> Floats | float:
    """What raw radiance adds to every value. It would make all spectra look alike in shape.

    Air lets no light through in some bands, so the lowest value is the offset.
    """
    if noise_of_components(pool.pixels) is not None:
        # Components lie around zero, where spectra have no shape. So zero is moved away, along the last of them.
        return np.append(np.zeros(pool.pixels.shape[1] - 1), -np.abs(pool.pixels).max())
    if not looks_like_radiance(pool.pixels, pool.bands.wavelengths_of(pool.used)):
        return 0.0
    return max(float(np.median(pool.pixels, axis=0).min()), 0.0)


def _cloud_of(pool: Pool, offset: Floats | float) -> Cloud:
    """With few bands, regression takes signal for noise. The cloud's thinnest direction is a closer bound."""
    require_few_bands(pool.used)
    cloud = Cloud(pool.pixels - offset if np.any(offset) else pool.pixels, pool.noise)
    pixels, bands = pool.pixels.shape
    if bands >= FEWEST_BANDS_FOR_NOISE or pixels < FEWEST_PIXELS:
        return cloud
    # In pure noise, the least variance is this much below the true one (Marchenko and Pastur).
    least = cloud.centred_axes[0][-1] / (1 - np.sqrt(bands / pixels)) ** 2
    return Cloud(cloud.pixels, np.full(bands, np.sqrt(least)))


def _find_with_constant_band(extractor: Extractor, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
    """That fractions sum to one is as good as one more band, which has the same value in every material."""
    level = np.abs(cloud.mean).mean() + cloud.pixels.std()
    noise = np.append(cloud.noise, cloud.noise.min())
    found = extractor.find(Cloud(np.column_stack([cloud.pixels, np.full(len(cloud), level)]), noise), count, random)
    return replace(found, spectra=found.spectra[:, :-1], rivals=[rival[:, :-1] for rival in found.rivals])


def _require_enough(cloud: Cloud, count: int) -> None:
    pixels, bands = cloud.pixels.shape
    if count > min(pixels, bands + 1):
        raise InputError(f"{count} endmembers cannot be found among {pixels} valid pixels of {bands} usable bands.")
    spreads = np.sqrt(cloud.centred_axes[0])
    distinct = 1 + int((spreads > RESOLUTION * np.sqrt(np.trace(cloud.correlation))).sum())
    if count > distinct:
        raise InputError(f"{count} endmembers cannot be found: every pixel is a mixture of {distinct}, with no noise.")


def _deviations(cloud: Cloud, found: Found, random: np.random.Generator) -> Floats:
    """Draws of how far each material may be from its endmember: by the start, and by its own scatter."""
    deviations = np.zeros((len(found.spectra), DEVIATIONS, cloud.pixels.shape[1]))
    if rivals := found.paired_rivals():
        deviations += np.stack([rivals[draw % len(rivals)] - found.spectra for draw in range(DEVIATIONS)], axis=1)
    if _may_lack_pure_pixels(cloud, found):  # then the materials may lie as far out as the smallest simplex says
        enclosing = MinimumVolume().find(cloud, len(found.spectra), random).spectra
        deviations += (replace(found, rivals=[enclosing]).paired_rivals()[0] - found.spectra)[:, None]
    for own, spectrum, members in zip(deviations, found.spectra, found.members, strict=True):
        if found.variable and len(members) > 1:
            own += cloud.pixels[random.choice(members, DEVIATIONS)] - spectrum
        else:
            own += cloud.noise * random.standard_normal(own.shape) / np.sqrt(len(members))
    return deviations


def _may_lack_pure_pixels(cloud: Cloud, found: Found) -> bool:
    """Whether a material is common in the mixtures, while its endmember rests on a handful of pixels."""
    count, support = len(found.spectra), np.array(found.support or [len(members) for members in found.members])
    if not 1 < count <= len(cloud.mean) or (support >= FEW_PIXELS).all():
        return False
    pixels = cloud.pixels[:: 1 + len(cloud) // PROBE_PIXELS]
    is_common = fit_mixtures(found.spectra, pixels, sum_to_one=True)[0].mean(axis=0) > 1 / (2 * count)
    return bool((is_common & (support < FEW_PIXELS)).any())
