"""From a pool of pixels to a library of endmembers. A new extractor is one line in `EXTRACTORS`."""

from collections.abc import Callable

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.errors import InputError
from unmix.core.library import Count, Library, Origin, numbered_names
from unmix.core.settings import Settings
from unmix.endmembers.cloud import Cloud, Found
from unmix.endmembers.count import count_materials
from unmix.endmembers.minimum_volume import minimum_volume
from unmix.endmembers.pool import Pool
from unmix.endmembers.pure_pixels import atgp, nfindr
from unmix.endmembers.refined import Refinery, refined
from unmix.endmembers.vca import vca

EXTRACTORS: dict[str, Callable[[Cloud, int, np.random.Generator], Found]] = {
    "refined": refined,
    "vca": vca,
    "nfindr": nfindr,
    "atgp": atgp,
    "minvol": minimum_volume,
}
DEVIATIONS = 32
RESOLUTION = 1e-7  # of float32, which most cubes are at best


def count_pool(pool: Pool, settings: Settings) -> Count:
    return count_materials(Refinery(Cloud(pool.pixels, pool.noise)), settings.counter)


def extract(pool: Pool, wanted: int | None, settings: Settings) -> Library:
    """Find so many endmembers, or count them first. They come out from the darkest to the brightest."""
    cloud = Cloud(pool.pixels, pool.noise)
    _require_enough(cloud, wanted or 1)
    refinery = None if wanted else Refinery(cloud)
    count = count_materials(refinery, settings.counter) if refinery else None
    number, random = count.endmembers if count else wanted or 1, np.random.default_rng(settings.seed)
    if number == 1:
        found = Found(cloud.mean[None], [np.arange(len(cloud))], variable=True)
    elif refinery and settings.extractor == "refined":
        found = refinery.extract(number, random)
    else:
        found = EXTRACTORS[settings.extractor](cloud, number, random)

    origins = []
    for spectrum, members, variation in zip(found.spectra, found.members, found.variations(), strict=True):
        members = members[np.argsort(np.linalg.norm(pool.pixels[members] - spectrum, axis=1), kind="stable")]
        scenes = None if pool.scenes is None else pool.scenes[members]
        origins.append(Origin(pool.places[members], scenes=scenes, variation=variation))
    spectra = np.full((number, pool.bands.count), np.nan)
    deviations = np.zeros((number, DEVIATIONS, pool.bands.count))
    spectra[:, pool.used], deviations[..., pool.used] = found.spectra, _deviations(cloud, found, random)
    order = np.argsort(found.spectra.mean(axis=1), kind="stable")
    return Library(
        spectra[order],
        numbered_names(number),
        pool.bands,
        origins=tuple(origins[index] for index in order),
        count=count,
        deviations=deviations[order],
    )


def _require_enough(cloud: Cloud, count: int) -> None:
    pixels, bands = cloud.pixels.shape
    if count > min(pixels, bands):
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
    for own, spectrum, members in zip(deviations, found.spectra, found.members, strict=True):
        if found.variable and len(members) > 1:
            own += cloud.pixels[random.choice(members, DEVIATIONS)] - spectrum
        else:
            own += cloud.noise * random.standard_normal(own.shape) / np.sqrt(len(members))
    return deviations
