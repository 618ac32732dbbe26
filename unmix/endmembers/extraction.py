"""Run an extractor on a pool of pixels, and turn its answer into `Endmembers`, with their origins and deviations."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from unmix.data.endmembers import Endmembers
from unmix.data.origins import Count, Origin
from unmix.endmembers import EXTRACTORS
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.count import SceneCount, count_materials, count_scene
from unmix.endmembers.deviations import DEVIATION_DRAWS, draw_deviations
from unmix.endmembers.extractor import Extractor, Found, support_of
from unmix.endmembers.pool import Pool, require_few_bands
from unmix.endmembers.possible import with_possible_spectra
from unmix.endmembers.refined import Refined, Refiner
from unmix.endmembers.refining.outliers import FEWEST_PIXELS
from unmix.prepare.noise import FEWEST_BANDS_FOR_NOISE, noise_of_components
from unmix.prepare.units.values import looks_like_radiance
from unmix.utils.arrays import Floats
from unmix.utils.errors import InputError
from unmix.utils.names import numbered_names

RESOLUTION = 1e-7  # the relative precision of float32, which most cubes are at best


class PoolExtractor:
    """An extractor at work on one pool. The counts that it is asked for share their work.

    Attributes
    ----------
    is_complete : bool
        Whether all its answers so far would stay the same if the pixels of a rare material were added.
    """

    def __init__(self, pool: Pool, extractor: Extractor, counter: str) -> None:
        self._pool = pool.without_copies()
        self._extractor = extractor
        self._counter = counter
        self._offset = _sensor_offset(self._pool)
        self._cloud = _cloud_of(self._pool, self._offset)
        self.is_complete = True

    @cached_property
    def _refiner(self) -> Refiner:
        """The work that the count and the default extractor have in common."""
        return Refiner(self._cloud)

    @cached_property
    def scene_count(self) -> SceneCount:
        """The number of materials that the pool shows by the default counter, whichever count is asked for."""
        return count_scene(self._refiner)

    def extract(self, count: int | None) -> Endmembers:
        """Find ``count`` endmembers, the darkest first. If the count is None, estimate it first."""
        evidence = None
        if count is None:
            _require_enough_data(self._cloud, 1)
            evidence = count_materials(self._refiner, self._counter)
            count = evidence.endmembers
        else:
            _require_enough_data(self._cloud, count)

        random = np.random.default_rng(self._extractor.seed)
        found = self._find(count, random)
        found = with_possible_spectra(found, self._cloud, self._offset)
        if not found.is_complete:
            self.is_complete = False
        if evidence is not None:
            evidence = _with_variation_of(found, evidence)
        return self._as_endmembers(found, evidence, random)

    def _find(self, count: int, random: np.random.Generator) -> Found:
        """Run the extractor, or whatever takes its place for a count that it cannot find."""
        cloud = self._cloud
        if count == 1:
            every_pixel = np.arange(len(cloud))
            return Found(cloud.mean[None], members=[every_pixel], variable=True, method="the mean of all pixels")
        if count > len(cloud.mean):
            return _find_with_constant_band(self._extractor, cloud, count, random)
        if type(self._extractor) is Refined:
            return self._refiner.find(count, random)
        return self._extractor.find(cloud, count, random)

    def _as_endmembers(self, found: Found, evidence: Count | None, random: np.random.Generator) -> Endmembers:
        """Put an extractor's answer on the cube's bands, with its origins and deviations, and the darkest first."""
        pool = self._pool
        count = len(found.spectra)
        # The bands that were left out get NaN, and do not vary.
        spectra = np.full((count, pool.bands.count), np.nan)
        spectra[:, pool.used] = found.spectra + self._offset
        deviations = np.zeros((count, DEVIATION_DRAWS, pool.bands.count))
        deviations[..., pool.used] = draw_deviations(self._cloud, found, random)
        origins = _origins(pool, found, self._offset)

        darkest_first = np.argsort(found.spectra.mean(axis=1), kind="stable")
        return Endmembers(
            spectra[darkest_first],
            numbered_names(count),
            pool.bands,
            origins=tuple(origins[index] for index in darkest_first),
            count=evidence,
            extractor=_method_name(found, self._extractor),
            deviations=deviations[darkest_first],
        )


def count_pool(pool: Pool, counter: str) -> Count:
    """Count the materials in a pool by the method ``counter``, without extracting them."""
    pool = pool.without_copies()
    cloud = _cloud_of(pool, _sensor_offset(pool))
    return count_materials(Refiner(cloud), counter)


# Before the extractor runs


def _sensor_offset(pool: Pool) -> Floats | float:
    """Return what to subtract from the pixels, so that their spectra differ in shape.

    Raw radiance has a constant added to every value, which makes all spectra look alike. Air lets no light through in
    some bands, so the lowest band's median is that constant.
    """
    if noise_of_components(pool.pixels) is not None:
        # Components, as of MNF, lie around zero, where spectra have no shape. So zero is moved along the last one.
        offset = np.zeros(pool.pixels.shape[1])
        offset[-1] = -np.abs(pool.pixels).max()
        return offset
    if not looks_like_radiance(pool.pixels, pool.bands.wavelengths_of(pool.used)):
        return 0.0
    lowest_median = float(np.median(pool.pixels, axis=0).min())
    return max(lowest_median, 0.0)


def _cloud_of(pool: Pool, offset: Floats | float) -> Cloud:
    """Make the cloud that an extractor sees: the pool's pixels less the offset, with the best estimate of the noise."""
    require_few_bands(pool.used)
    pixels = pool.pixels
    if np.any(offset):
        pixels = pixels - offset
    cloud = Cloud(pixels, pool.noise)
    pixel_count, bands = pixels.shape
    if bands >= FEWEST_BANDS_FOR_NOISE or pixel_count < FEWEST_PIXELS:
        return cloud

    # With few bands, regression takes signal for noise. The cloud's thinnest direction is a closer bound.
    least_variance = cloud.centred_axes.eigenvalues[-1]
    # In pure noise, the least variance is this share of the true one (Marchenko and Pastur).
    expected_share = (1 - np.sqrt(bands / pixel_count)) ** 2
    noise = np.sqrt(least_variance / expected_share)
    return Cloud(pixels, np.full(bands, noise))


def _require_enough_data(cloud: Cloud, count: int) -> None:
    """Raise an error if the cloud has too few pixels, bands or dimensions for ``count`` endmembers."""
    pixel_count, bands = cloud.pixels.shape
    most = min(pixel_count, bands + 1)
    if count > most:
        raise InputError(
            f"{count} endmembers cannot be found among {pixel_count} valid pixels of {bands} usable bands. "
            f"Ask for at most {most}."
        )
    spreads = np.sqrt(cloud.centred_axes.eigenvalues)
    rounding = RESOLUTION * np.sqrt(np.trace(cloud.correlation))
    distinct_spectra = 1 + int((spreads > rounding).sum())
    if count > distinct_spectra:
        raise InputError(
            f"{count} endmembers cannot be found: every pixel is a mixture of {distinct_spectra}, with no noise. "
            f"Ask for at most {distinct_spectra}."
        )


# Running it


def _find_with_constant_band(extractor: Extractor, cloud: Cloud, count: int, random: np.random.Generator) -> Found:
    """Find one endmember more than there are bands.

    Fractions sum to one. That is as good as one more band, which has the same value in every material.
    """
    level = np.abs(cloud.mean).mean() + cloud.pixels.std()
    pixels = np.column_stack([cloud.pixels, np.full(len(cloud), level)])
    noise = np.append(cloud.noise, cloud.noise.min())
    found = extractor.find(Cloud(pixels, noise), count, random)
    return replace(found, spectra=found.spectra[:, :-1], rivals=[rival[:, :-1] for rival in found.rivals])


# Describing its answer


def _with_variation_of(found: Found, evidence: Count) -> Count:
    """Make the count's curve show, at the chosen count, how stable these very endmembers are."""
    curve = []
    for trial in evidence.curve:
        if trial.endmembers == evidence.endmembers:
            trial = replace(trial, variation=max(found.variations()))
        curve.append(trial)
    return replace(evidence, curve=tuple(curve))


def _origins(pool: Pool, found: Found, offset: Floats | float) -> list[Origin]:
    """Describe where in the scene each endmember came from. The pixels closest to its spectrum come first."""
    origins = []
    for spectrum, members, variation, support in zip(
        found.spectra + offset, found.members, found.variations(), support_of(found), strict=True
    ):
        distances = np.linalg.norm(pool.pixels[members] - spectrum, axis=1)
        rows = members[np.argsort(distances, kind="stable")]
        positions = None
        if not np.isnan(pool.positions[rows]).all():
            positions = pool.positions[rows]
        scenes = None
        if pool.scenes is not None:
            scenes = pool.scenes[rows]
        origins.append(Origin(pool.places[rows], positions, scenes, variation, support=support))
    return origins


def _method_name(found: Found, extractor: Extractor) -> str:
    """Return the name of the method that ran, for the record."""
    if found.method:
        return found.method
    return EXTRACTORS.name_of(extractor)
