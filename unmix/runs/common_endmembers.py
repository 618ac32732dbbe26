"""One set of endmembers for several cubes, fitted across all of them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unmix.core.arrays import Floats
from unmix.core.endmembers import Endmembers
from unmix.core.errors import BatchError, InputError, UnmixError
from unmix.core.grid import Grid
from unmix.core.resampling import resample
from unmix.core.workers import Workers
from unmix.endmembers.finding import find_endmembers
from unmix.endmembers.pool import Pool, gather_pool
from unmix.options.settings import Settings
from unmix.scene.scene import open_scene
from unmix.scene.survey import SAMPLE_PIXELS
from unmix.scene.units import looks_like_radiance, reflectance_unit

LEAST_SHARED_BANDS = 0.5
FEWEST_PIXELS = 1000  # from each cube


@dataclass(frozen=True, eq=False)
class Common:
    endmembers: Endmembers
    grids: list[Grid]
    factors: dict[str, float]
    """For each scene that took part, its unit divided by the first one's."""
    failed: dict[str, str]


def _pool_of(shared: tuple[Settings, int], path: Path, workers: Workers | None = None) -> tuple[Pool, Grid] | str:
    settings, size = shared
    workers = workers or Workers(1)
    try:
        with open_scene(path, settings.reading, workers) as scene:
            sample = scene.survey.sample.thinned(size)
            complete = scene.survey.complete and len(sample) == len(scene.survey.sample)
            return gather_pool(
                scene.cube, replace(scene.survey, sample=sample, complete=complete), workers
            ), scene.cube.grid
    except Exception as error:  # whatever one cube does, the others go on
        return failure(path, error)


def failure(cube: Path, error: Exception) -> str:
    message = str(error) if isinstance(error, UnmixError) else repr(error)
    return message if cube.name in message else f"{cube}: {message}"


def fit_across(
    scenes: dict[str, Path], count: int | None, settings: Settings, workers: Workers, by_scene: bool
) -> Common:
    """The first cube that can be read gives the bands and the units."""
    shared, paths = (settings, max(2 * SAMPLE_PIXELS // len(scenes), FEWEST_PIXELS)), list(scenes.values())
    outcomes = (
        workers.map(_pool_of, shared, paths, "Sampling") if by_scene else (_pool_of(shared, p, workers) for p in paths)
    )
    pools: list[Pool] = []
    spectra, numbers, grids, factors, failed = [], [], [], {}, {}
    for number, (name, outcome) in enumerate(zip(scenes, outcomes, strict=True)):
        grids.append(Grid((0, 0)) if isinstance(outcome, str) else outcome[1])
        try:
            if isinstance(outcome, str):
                raise InputError(outcome)
            values, factors[name] = _like_first(outcome[0], pools[0] if pools else outcome[0], scenes[name])
        except InputError as error:
            failed[name] = str(error)
            continue
        pools.append(outcome[0])
        spectra.append(values)
        numbers.append(np.full(len(values), number))
    if not pools:
        raise BatchError("No cube could be read:\n" + "\n".join(failed.values()))
    pixels = np.concatenate(spectra)
    used = np.isfinite(pixels).all(axis=0)
    if used.sum() < min(3, pools[0].used.sum()):
        raise InputError("The cubes have too few usable bands in common.")
    places = np.concatenate([pool.places for pool in pools])
    positions = np.concatenate([pool.positions for pool in pools])
    pool = replace(
        pools[0],
        pixels=pixels[:, used],
        used=used,
        places=places,
        positions=positions,
        noise=None,
        scenes=np.concatenate(numbers),
    )
    return Common(find_endmembers(pool, count, settings.extractor, settings.finding), grids, factors, failed)


def _like_first(pool: Pool, first: Pool, path: Path) -> tuple[Floats, float]:
    """A pool's pixels on the first one's bands and in its units, and the factor that was divided out."""
    values = np.full((len(pool.pixels), pool.bands.count), np.nan)
    values[:, pool.used] = pool.pixels
    comparable = pool.bands.same_as(first.bands) or not (
        pool.bands.wavelengths is None or first.bands.wavelengths is None
    )
    values = resample(values, pool.bands, first.bands) if comparable else values
    if not comparable or np.isfinite(values[0, first.used]).mean() < LEAST_SHARED_BANDS:
        reason = "cover less than half of" if comparable else "cannot, without wavelengths, be paired with"
        raise InputError(f"{path}: Its {pool.bands.count} bands {reason} the first cube's {first.bands.count}.")
    kinds = [looks_like_radiance(p.pixels, p.bands.wavelengths_of(p.used)) for p in (pool, first)]
    if set(kinds) == {True, False}:
        own, other = ("radiance" if kind else "reflectance" for kind in kinds)
        raise InputError(f"{path}: It looks like {own}, and the first cube like {other}. They cannot share endmembers.")
    # Units differ by a hundred times or more, and the brightness of two scenes by far less.
    ratio = np.quantile(np.abs(pool.pixels), 0.99) / np.quantile(np.abs(first.pixels), 0.99)
    factor = 1.0 if 1 / 25 < ratio < 25 else reflectance_unit(pool.pixels) / reflectance_unit(first.pixels)
    if not 1 / 25 < ratio / factor < 25 or (factor != 1 and kinds[0]):
        raise InputError(f"{path}: Its values are {ratio:.3g} times the first cube's, and no known unit explains that.")
    return values / factor, factor
