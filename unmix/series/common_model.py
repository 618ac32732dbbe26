"""Fit one model across several cubes, in memory that does not grow with their number.

Each cube adds a share of typical pixels, and its extreme ones. The first cube that can be read gives the bands and
the unit, and the others are converted to those.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from unmix.data.bands import Bands
from unmix.data.endmembers import Endmembers
from unmix.data.grid import Grid
from unmix.data.library import Library
from unmix.data.pairing import pairs_in_order
from unmix.data.resampling import resample
from unmix.endmembers.pool import Pool, extreme_rows, gather_pool
from unmix.endmembers.search import find_in_pool
from unmix.models.calibration.learning import KnownSamples
from unmix.pipeline.endmember_requests import FitRequest
from unmix.pipeline.fitted import Fitted
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.pixel_source import Outcome, PixelSource
from unmix.prepare.fitting_data import FittingData
from unmix.prepare.picking import Picked
from unmix.prepare.pixel_sample import sample_size
from unmix.prepare.scene import PreparedScene, open_scene
from unmix.prepare.units.comparison import ratio_of_units
from unmix.prepare.units.encodings import UnitEvidence
from unmix.read.places.picks import Picks
from unmix.series.batch_scene import SceneFailure, map_over_cubes
from unmix.utils.arrays import Floats
from unmix.utils.errors import BatchError, InputError
from unmix.utils.settings import PathLike
from unmix.utils.workers import Workers, serial_blas

LEAST_SHARED_BANDS = 0.5  # the share of the first cube's bands that another cube must cover
FEWEST_COMMON_BANDS = 3
FEWEST_PIXELS = 1000  # that are read from each cube, to judge its unit and find its extremes
MOST_EXTREMES = 4000
LISTED_UNCLEAR = 3
DECLARE_UNITS = "Declare each cube's scale and offset in its header, or run the cubes with a library."


@dataclass(frozen=True, eq=False)
class CommonModel:
    """A model that was fitted across the cubes of a batch.

    Attributes
    ----------
    fitted : Fitted
        The model.
    grids : list of Grid
        For each scene, a grid that has only its coordinate system.
    unit_factors : dict of str to float
        For each scene that took part, its unit divided by the first one's.
    failed : dict of str to str
        The scenes that could not take part, each with the cause.
    """

    fitted: Fitted
    grids: list[Grid]
    unit_factors: dict[str, float]
    failed: dict[str, str]


@dataclass(frozen=True, eq=False)
class _Contribution:
    """What one cube adds to the fit.

    Attributes
    ----------
    typical, extremes : Pool
        The cube's share of ordinary pixels, and its extreme ones.
    probe : Pool
        Pixels from all over the cube, by which its unit is compared with the first cube's.
    units : UnitEvidence
        What the cube says of its unit.
    grid : Grid
        Only its coordinate system.
    picked : Picked or None
        Its spectra at any picked places.
    has_neighbours : bool
        Whether it is an image.
    """

    typical: Pool
    extremes: Pool
    probe: Pool
    units: UnitEvidence
    grid: Grid
    picked: Picked | None
    has_neighbours: bool


class _Sampling(NamedTuple):
    """What the sampling of every cube shares."""

    request: FitRequest
    settings: Settings
    picks: Picks | None
    cube_count: int


def fit_across(scenes: dict[str, PathLike], request: FitRequest, settings: Settings, workers: Workers) -> CommonModel:
    """Sample every cube, pool the samples, and fit the requested model to them."""
    picks = _picks_in(request, settings)
    pooling = _Pooling()
    grids = []
    failed = {}
    unclear_causes = []
    with serial_blas():
        sampling = _Sampling(request, settings, picks, len(scenes))
        contributions = map_over_cubes(_sample_cube, sampling, list(scenes.values()), workers, "Sampling")
        for number, (name, contribution) in enumerate(zip(scenes, contributions, strict=True)):
            if isinstance(contribution, SceneFailure):
                grids.append(Grid((0, 0)))
                if contribution.is_unclear:
                    unclear_causes.append(contribution.cause)
                else:
                    failed[name] = contribution.cause
                continue

            grids.append(contribution.grid)
            if request.has_spectra and not pooling.has_same_bands(contribution):
                continue  # The library is fitted to such a cube by itself.
            try:
                pooling.add(name, number, contribution)
            except InputError as error:
                failed[name] = SceneFailure.of(scenes[name], error).cause

        if pooling.first is None:
            causes = [*failed.values(), *unclear_causes[:LISTED_UNCLEAR]]
            raise BatchError("No cube could be read:\n" + "\n".join(causes))
        fitted, _ = request.fit(_PooledCubes(pooling, pooling.first, scenes, picks, settings), settings)
    return CommonModel(fitted, grids, pooling.unit_factors, failed)


def _picks_in(request: FitRequest, settings: Settings) -> Picks | None:
    """Return the places that the user gave, as ``endmembers`` or as ``known``."""
    for source in (request.given_endmembers, settings.extraction.known):
        if isinstance(source, Picks):
            return source
    return None


def _sample_cube(sampling: _Sampling, cube: PathLike, workers: Workers | None = None) -> _Contribution | SceneFailure:
    """Take one cube's contribution. Whatever goes wrong with it, the other cubes go on."""
    if workers is None:
        workers = Workers(1)
    try:
        with sampling.request.open_scene(cube, sampling.settings, workers) as scene:
            contribution = _contribution_of(scene, sampling)
            scene.require_unchanged()
    except Exception as error:
        return SceneFailure.of(cube, error)
    return contribution


def _contribution_of(scene: PreparedScene, sampling: _Sampling) -> _Contribution:
    """Gather a scene's pixels. All cubes together give twice as many typical ones as one scene's sample has."""
    survey = scene.survey
    typical_count = max(2 * sample_size(scene.cube) // max(sampling.cube_count, 2), 1)
    sample = survey.sample.thinned(max(typical_count, FEWEST_PIXELS))
    picked = None
    if sampling.picks is not None:
        picked = Picked.of(sampling.picks, scene)

    # A sample that is called complete gets no pass over the cube for extreme pixels.
    has_every_pixel = survey.complete and len(survey.sample) <= typical_count
    needs_no_pass = has_every_pixel or not sampling.request.finds_endmembers
    pool = gather_pool(scene.cube, replace(survey, sample=sample, complete=needs_no_pass), scene.workers)

    flat_indices = pool.places @ [scene.cube.shape[1], 1]
    is_typical = np.isin(flat_indices, sample.thinned(typical_count).index) & ~pool.is_extreme
    is_probe = np.isin(flat_indices, sample.thinned(FEWEST_PIXELS).index)
    return _Contribution(
        typical=pool.take(is_typical),
        extremes=pool.take(pool.is_extreme),
        probe=pool.take(np.flatnonzero(is_probe)),
        units=scene.units,
        grid=Grid((0, 0), crs=scene.cube.grid.on_map.crs),
        picked=picked,
        has_neighbours=scene.cube.has_neighbours,
    )


class _Pooling:
    """The contributions so far, on the first cube's bands and in its unit."""

    def __init__(self) -> None:
        self.first: _Contribution | None = None
        self.unit_factors: dict[str, float] = {}
        self.picked: Picked | None = None
        self._typical: list[Pool] = []
        self._extremes: list[Pool] = []

    def has_same_bands(self, contribution: _Contribution) -> bool:
        """Tell whether a cube has the bands of the first one, or is the first."""
        return self.first is None or pairs_in_order(contribution.probe.bands, self.first.probe.bands)

    def add(self, name: str, number: int, contribution: _Contribution) -> None:
        """Convert and keep a cube's pixels, or refuse them. The first cube that holds a pick gives its spectra."""
        if self.first is None:
            self.first = contribution
        bands = self.first.probe.bands
        factor = _unit_factor(contribution, self.first)
        self.unit_factors[name] = factor

        picked = contribution.picked
        if self.picked is None:
            self.picked = picked
        elif picked is not None:
            self.picked = self.picked.filled_from(picked, partial(_converted, picked.bands, bands, factor))

        self._typical.append(_converted_pool(contribution.typical, bands, factor, number))
        self._extremes.append(_converted_pool(contribution.extremes, bands, factor, number))
        if sum(len(pool.pixels) for pool in self._extremes) > MOST_EXTREMES:
            extremes = _joined(self._extremes)
            self._extremes = [extremes.take(extreme_rows(_on_common_bands(extremes).pixels))]

    def finish(self) -> Pool:
        """Join all pixels into one pool, on the bands that every cube has."""
        pool = _joined([*self._typical, *self._extremes])
        self._typical.clear()  # This frees their memory before the next copy is made.
        return _on_common_bands(pool)


class _PooledCubes(PixelSource):
    """The pooled pixels of a batch, for a request to get its endmembers from."""

    def __init__(
        self,
        pooling: _Pooling,
        first: _Contribution,
        scenes: dict[str, PathLike],
        picks: Picks | None,
        settings: Settings,
    ) -> None:
        pool = pooling.finish()
        if pool.used.sum() < min(FEWEST_COMMON_BANDS, first.probe.used.sum()):
            raise InputError("The cubes have too few usable bands in common. Run each kind of cube by itself.")
        self.data = FittingData.from_pooled_pixels(
            pool.pixels, bands=pool.bands, used=pool.used, units=first.units, has_neighbours=first.has_neighbours
        )
        self._pool = pool
        self._picked_spectra = None
        if picks is not None and pooling.picked is not None:
            self._picked_spectra = pooling.picked.library(picks)
        self._unit_factors = {scenes[name]: factor for name, factor in pooling.unit_factors.items()}
        self._reading = replace(settings.reading, window=None)

    def extract_endmembers(self, count: int | None, settings: Settings) -> Endmembers:
        """Find the endmembers among the pooled pixels."""
        return find_in_pool(
            self._pool, count, settings.extractor, settings.extraction, settings.library, self._picked_spectra
        )

    def spectra_at(self, picks: Picks) -> Library:
        """Return the spectra that were read at these places while the cubes were sampled."""
        assert self._picked_spectra is not None
        return self._picked_spectra

    def visit_scenes(self, work: Callable[[PreparedScene], Outcome]) -> list[Outcome]:
        """Open each cube again. Known samples need not lie in all, and come in the first cube's bands and unit."""
        outcomes = []
        errors = []
        for cube, factor in self._unit_factors.items():
            try:
                with open_scene(cube, self._reading, Workers(1)) as scene:
                    outcome = work(scene)
                    if isinstance(outcome, KnownSamples):
                        spectra = _converted(scene.cube.bands, self._pool.bands, factor, outcome.spectra)
                        outcome = cast(Outcome, replace(outcome, spectra=spectra))
                    outcomes.append(outcome)
            except InputError as error:
                errors.append(error)
        if not outcomes:
            raise errors[0]
        return outcomes


def _unit_factor(contribution: _Contribution, first: _Contribution) -> float:
    """Find a cube's unit divided by the first cube's, or refuse if the two cannot be compared."""
    bands = contribution.probe.bands
    first_probe = first.probe
    first_count = first_probe.bands.count
    if not bands.same_as(first_probe.bands) and bands.names is None and bands.wavelengths is None:
        raise InputError(
            f"The cube's {bands.count} bands cannot, without wavelengths, be paired with the first cube's "
            f"{first_count}. Add the wavelengths to its header."
        )

    is_covered = np.isfinite(resample(np.ones((1, bands.count)), bands, first_probe.bands)[0])
    values = _on_bands(contribution.probe, first_probe.bands)
    is_shared = first_probe.used & np.isfinite(values[0])
    if is_covered[first_probe.used].mean() < LEAST_SHARED_BANDS or not is_shared.any():
        raise InputError(
            f"The cube's {bands.count} bands cover less than half of the first cube's {first_count}. Run it by itself."
        )

    if contribution.units.is_doubtful != first.units.is_doubtful:
        doubtful_cube = "The first cube"
        if contribution.units.is_doubtful:
            doubtful_cube = "This cube"
        raise InputError(
            f"{doubtful_cube} may have an offset that it does not declare, unlike the other. {DECLARE_UNITS}"
        )

    first_values = first_probe.pixels[:, is_shared[first_probe.used]]
    wavelengths = first_probe.bands.wavelengths_of(is_shared)
    return ratio_of_units(values[:, is_shared], first_values, wavelengths, "the first cube", DECLARE_UNITS)


def _on_bands(pool: Pool, bands: Bands) -> Floats:
    """Resample a pool's pixels to all of some bands, with NaN in those that the pool lacks."""
    values = np.full((len(pool.pixels), pool.bands.count), np.nan)
    values[:, pool.used] = pool.pixels
    return resample(values, pool.bands, bands)


def _converted(bands: Bands, first_bands: Bands, factor: float, spectra: Floats) -> Floats:
    """Bring spectra from one cube's bands and unit to the first cube's."""
    return resample(spectra, bands, first_bands) / factor


def _converted_pool(pool: Pool, first_bands: Bands, factor: float, scene_number: int) -> Pool:
    """Bring a pool to the first cube's bands and unit, and mark its pixels with the number of their scene."""
    pixels = _on_bands(pool, first_bands) / factor
    all_bands = np.ones(first_bands.count, bool)
    scene_numbers = np.full(len(pixels), scene_number)
    return replace(pool, pixels=pixels, bands=first_bands, used=all_bands, noise=None, scenes=scene_numbers)


def _joined(pools: list[Pool]) -> Pool:
    """Put the pixels of several pools, which have the same bands, into one."""
    joined: dict[str, Any] = {}
    for field in ("pixels", "places", "positions", "is_extreme", "scenes"):
        joined[field] = np.concatenate([getattr(pool, field) for pool in pools])
    return replace(pools[0], **joined)


def _on_common_bands(pool: Pool) -> Pool:
    """Keep the bands in which every pixel has a value."""
    used = np.asarray(np.isfinite(pool.pixels).all(axis=0))
    return replace(pool, pixels=pool.pixels[:, used], used=used)
