"""One model for several cubes, fitted across all of them in memory that does not grow with their number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import cube_from_array
from unmix.data.grid import Grid
from unmix.data.library import Library
from unmix.data.pairing import pairs_in_order
from unmix.data.resampling import resample
from unmix.endmembers.pool import Pool, extreme_rows, gather_pool
from unmix.models.calibration.learning import KnownSamples
from unmix.pipeline.calibrating import FromSamples
from unmix.pipeline.fitted import StoredModel
from unmix.pipeline.fitting import fit_to
from unmix.pipeline.joining import is_count
from unmix.pipeline.options.settings import Settings
from unmix.pipeline.scene_names import file_behind
from unmix.prepare.picking import Picked
from unmix.prepare.pixel_sample import PixelSample, sample_size
from unmix.prepare.scene import PreparedScene, open_scene
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.screening.survey import ScreenedSample
from unmix.prepare.units.encodings import UnitEvidence
from unmix.prepare.units.resolver import ratio_of_units
from unmix.read.cubes.scenes import is_date_of_series
from unmix.read.places.picks import Picks
from unmix.utils.arrays import Floats
from unmix.utils.errors import BatchError, InputError, NothingClearError, UnmixError
from unmix.utils.settings import PathLike
from unmix.utils.workers import Workers

LEAST_SHARED_BANDS = 0.5
FEWEST_PIXELS = 1000  # that are read from each cube, to judge its unit and find its extremes
MOST_EXTREMES = 4000
ADVICE = "Declare each cube's scale and offset in its header, or run them with a library."


@dataclass(frozen=True, eq=False)
class Common:
    stored: StoredModel
    grids: list[Grid]
    """For each scene, a grid that has only its CRS."""
    factors: dict[str, float]
    """For each scene that took part, its unit divided by the first one's."""
    failed: dict[str, str]


@dataclass(frozen=True, eq=False)
class _Share:
    """What one cube adds."""

    typical: Pool
    extremes: Pool
    probe: Pool
    units: UnitEvidence
    grid: Grid
    picked: Picked | None
    has_neighbours: bool


@dataclass(frozen=True)
class Unclear:
    """A scene that has nothing clear. In a series that is no failure."""

    cause: str


def failure(cube: PathLike, error: Exception) -> str:
    message = str(error) if isinstance(error, UnmixError) else repr(error)
    is_named = file_behind(cube).name in message and not is_date_of_series(cube)
    return message if is_named else f"{cube}: {message.removeprefix(f'{file_behind(cube)}: ')}"


def fit_across(
    scenes: dict[str, PathLike],
    request: Library | Picks | FromSamples | int | None,
    settings: Settings,
    workers: Workers,
    by_scene: bool,
) -> Common:
    """The first cube that can be read gives the bands and the units, and the first that holds a pick its spectra."""
    picks = next((given for given in (request, settings.extraction.known) if isinstance(given, Picks)), None)
    shared, paths = (settings, len(scenes), picks, request), list(scenes.values())
    shares = (
        workers.map(_share_of, shared, paths, "Sampling")
        if by_scene
        else (_share_of(shared, p, workers) for p in paths)
    )
    first: _Share | None = None
    picked: Picked | None = None
    typical: list[Pool] = []
    extremes: list[Pool] = []
    grids, factors, failed, unclear = [], {}, {}, []
    for number, (name, share) in enumerate(zip(scenes, shares, strict=True)):
        grids.append(share.grid if isinstance(share, _Share) else Grid((0, 0)))
        if isinstance(share, Unclear):
            unclear.append(share.cause)
            continue
        try:
            if isinstance(share, str):
                raise InputError(share)
            first = first or share
            if isinstance(request, Library) and not pairs_in_order(share.probe.bands, first.probe.bands):
                continue  # the library is fitted to such a cube by itself
            factors[name] = _unit_of(share, first)
        except InputError as error:
            failed[name] = failure(scenes[name], error)
            continue
        if own := share.picked:
            to_first = partial(_converted, own.bands, first.probe.bands, factors[name])
            picked = own if picked is None else picked.filled_from(own, to_first)
        typical.append(_like_first(share.typical, first.probe, factors[name], number))
        extremes.append(_like_first(share.extremes, first.probe, factors[name], number))
        if sum(len(pool.pixels) for pool in extremes) > MOST_EXTREMES:
            extremes = [(joined := _joined(extremes)).take(extreme_rows(_on_shared_bands(joined).pixels))]
    if first is None:
        raise BatchError("No cube could be read:\n" + "\n".join([*failed.values(), *unclear[:3]]))
    pool = _joined([*typical, *extremes])
    typical.clear()
    pool = _on_shared_bands(pool)
    if pool.used.sum() < min(3, first.probe.used.sum()):
        raise InputError("The cubes have too few usable bands in common.")
    spectra = picked.library(picks) if picks and picked else None
    visit = partial(_visit, {scenes[name]: factor for name, factor in factors.items()}, pool.bands, settings)
    stored, _ = fit_to(_as_scene(pool, first), request, settings, spectra, pool, visit)
    return Common(stored, grids, factors, failed)


def _visit(
    factors: dict[PathLike, float], bands: Bands, settings: Settings, work: Callable[[PreparedScene], Any]
) -> list[Any]:
    """Known samples come on the first cube's bands and in its unit. They need not lie in every cube."""
    found, errors = [], []
    for path, factor in factors.items():
        try:
            with open_scene(path, replace(settings.reading, window=None), Workers(1)) as scene:
                own = work(scene)
                if isinstance(own, KnownSamples):
                    own = replace(own, spectra=_converted(scene.cube.bands, bands, factor, own.spectra))
                found.append(own)
        except InputError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    return found


def _as_scene(pool: Pool, first: _Share) -> PreparedScene:
    """The pixels of all cubes in one row, which are screened already."""
    stored = np.full((len(pool.pixels), pool.bands.count), np.nan)
    stored[:, pool.used] = pool.pixels
    cube = replace(cube_from_array(stored[None] if first.has_neighbours else stored), bands=pool.bands)
    survey = ScreenedSample(
        ScreeningRules(pool.used, cube.encoding), PixelSample(stored, np.arange(len(stored))), True, {}
    )
    return PreparedScene(cube, survey, cube, survey, replace(first.units, notes=()), 1.0, {}, Workers(1))


def _share_of(
    shared: tuple[Settings, int, Picks | None, Library | Picks | FromSamples | int | None],
    path: PathLike,
    workers: Workers | None = None,
) -> _Share | Unclear | str:
    (settings, cubes, picks, request), workers = shared, workers or Workers(1)
    extracts, given = is_count(request), request if isinstance(request, Library | Picks) else None
    try:
        with open_scene(path, settings.reading, workers, endmembers=given) as scene:
            survey, budget = scene.survey, max(2 * sample_size(scene.cube) // max(cubes, 2), 1)
            sample = survey.sample.thinned(max(budget, FEWEST_PIXELS))
            complete = (survey.complete and len(survey.sample) <= budget) or not extracts  # then no pass is made
            picked = None if picks is None else Picked.of(picks, scene)
            pool = gather_pool(scene.cube, replace(survey, sample=sample, complete=complete), workers)
            scene.require_unchanged()
    except NothingClearError as error:
        return Unclear(failure(path, error))
    except Exception as error:  # whatever one cube does, the others go on
        return failure(path, error)
    index = pool.places @ [scene.cube.shape[1], 1]
    is_typical = np.isin(index, sample.thinned(budget).index) & ~pool.is_extreme
    grid = Grid((0, 0), crs=scene.cube.grid.on_map.crs)
    probe = pool.take(np.flatnonzero(np.isin(index, sample.thinned(FEWEST_PIXELS).index)))
    return _Share(
        pool.take(is_typical), pool.take(pool.is_extreme), probe, scene.units, grid, picked, scene.cube.has_neighbours
    )


def _unit_of(share: _Share, first: _Share) -> float:
    own, other = share.probe, first.probe
    if not own.bands.same_as(other.bands) and own.bands.names is None and own.bands.wavelengths is None:
        raise InputError(
            f"Its {own.bands.count} bands cannot, without wavelengths, be paired with "
            f"the first cube's {other.bands.count}."
        )
    covered = np.isfinite(resample(np.ones((1, own.bands.count)), own.bands, other.bands)[0])
    values = _on_bands_of(own, other)
    shared = other.used & np.isfinite(values[0])
    if covered[other.used].mean() < LEAST_SHARED_BANDS or not shared.any():
        raise InputError(f"Its {own.bands.count} bands cover less than half of the first cube's {other.bands.count}.")
    theirs = other.pixels[:, shared[other.used]]
    if share.units.is_doubtful != first.units.is_doubtful:
        which = "It" if share.units.is_doubtful else "The first cube"
        raise InputError(f"{which} may have an offset that it does not declare, unlike the other. {ADVICE}")
    return ratio_of_units(values[:, shared], theirs, other.bands.wavelengths_of(shared), "the first cube", ADVICE)


def _on_bands_of(pool: Pool, first: Pool) -> Floats:
    """(pixels, all the first cube's bands), with NaN in those that a pool lacks."""
    values = np.full((len(pool.pixels), pool.bands.count), np.nan)
    values[:, pool.used] = pool.pixels
    return resample(values, pool.bands, first.bands)


def _converted(own: Bands, first: Bands, factor: float, spectra: Floats) -> Floats:
    return resample(spectra, own, first) / factor


def _like_first(pool: Pool, first: Pool, factor: float, number: int) -> Pool:
    pixels, every = _on_bands_of(pool, first) / factor, np.ones(first.bands.count, bool)
    return replace(pool, pixels=pixels, bands=first.bands, used=every, noise=None, scenes=np.full(len(pixels), number))


def _joined(pools: list[Pool]) -> Pool:
    columns = ("pixels", "places", "positions", "is_extreme", "scenes")
    joined: dict[str, Any] = {name: np.concatenate([getattr(pool, name) for pool in pools]) for name in columns}
    return replace(pools[0], **joined)


def _on_shared_bands(pool: Pool) -> Pool:
    used = np.asarray(np.isfinite(pool.pixels).all(axis=0))
    return replace(pool, pixels=pool.pixels[:, used], used=used)
