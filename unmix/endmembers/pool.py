"""The bounded set of pixels that extractors work on: a sample, and the whole cube's extremes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, cube_from_array
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.pure_pixels import largest_simplex
from unmix.endmembers.vca import affine
from unmix.kernels.products import product, squared_lengths
from unmix.prepare.extremes import Extremes
from unmix.prepare.pixel_sample import PixelSample, joined
from unmix.prepare.pixels import Pixels
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.screening.survey import ScreenedSample
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.workers import Workers

MOST_CORNERS, CORNERS_IF_VARIABLE = 14, 7  # variability inflates the estimated rank
MOST_BANDS = 3000  # the products of all pairs of bands are kept, several times
PROBE_PIXELS = 5000
STAGE = "Finding pure pixels"
PER_DIRECTION, UNEXPLAINED = 12, 64
UNREMARKABLE = 0.998  # a pixel within this quantile of the sample cannot be among the cube's extremes


@dataclass(frozen=True, eq=False)
class Pool:
    pixels: Floats
    """Physical values in the used bands."""
    bands: Bands
    used: Bools
    places: Ints
    """Each pixel's row and column."""
    positions: Floats
    """Its map coordinates, or NaN."""
    is_extreme: Bools
    """Whether it is among the extremes of a cube that is larger than its sample."""
    noise: Floats | None = None
    scenes: Ints | None = None
    """In a batch, the number of each pixel's cube."""

    def without_copies(self) -> "Pool":
        """Tiles that overlap, and resampling, repeat pixels. Their noise would then pass for rare materials."""
        keys = np.einsum("ij,j->i", self.pixels, np.sqrt(np.linspace(1, 2, self.pixels.shape[1])))
        first = np.unique(keys, return_index=True)[1]
        return self if len(first) == len(keys) else self.take(np.sort(first))

    def take(self, rows: Array) -> "Pool":
        own = (self.places[rows], self.positions[rows], self.is_extreme[rows])
        return Pool(
            self.pixels[rows],
            self.bands,
            self.used,
            *own,
            self.noise,
            None if self.scenes is None else self.scenes[rows],
        )


def _scores(centre: Floats, axes: Floats, unmixer: Floats, pixels: Pixels) -> Floats:
    """The pixels' weights in a simplex of the sample, both ways, and what it cannot explain."""
    coordinates, energy = pixels.project(axes, centre)
    weights = product(unmixer, coordinates)
    return np.concatenate([weights, -weights, [energy - squared_lengths(coordinates)]])


def require_few_bands(used: Bools) -> None:
    if (bands := used.sum()) > MOST_BANDS:
        raise InputError(
            f"The data has {bands:,} usable bands, and the limit for finding endmembers is {MOST_BANDS:,}. "
            "Leave some out with `exclude` or `exclude_bands`, or give a library as `endmembers`."
        )


def gather_pool(cube: Cube, survey: ScreenedSample, workers: Workers) -> Pool:
    """On a large cube, one pass adds the pixels that the sample may have missed for being rare."""
    wanted = extremes_beyond(survey)
    return pool_of(cube, survey, wanted.in_cube(cube, workers, STAGE) if wanted else None)


def extremes_beyond(survey: ScreenedSample) -> Extremes | None:
    """What to look for in the rest of the cube, if there is any."""
    if survey.complete or len(survey.sample) <= MOST_CORNERS:
        return None
    require_few_bands(survey.screen.used)
    return _extremes(survey, UNREMARKABLE)


def pool_of(cube: Cube, survey: ScreenedSample, found: PixelSample | None = None) -> Pool:
    """The sample, with any extremes that were ``found``."""
    sample, extremes = (
        (joined([survey.sample, found]), found.index) if found else (survey.sample, survey.sample.index[:0])
    )
    places = np.column_stack(np.divmod(sample.index, cube.shape[1]))
    located = cube.grid.locate(*places.T)
    positions = np.full(places.shape, np.nan) if located is None else located
    pixels, is_extreme = survey.screen.physical(sample.stored), np.isin(sample.index, extremes)
    return Pool(pixels, cube.bands, survey.screen.used, places, positions, is_extreme, survey.noise)


def extreme_rows(pixels: Floats) -> Ints:
    """The few of some (pixels, bands) values that `gather_pool` would add to a sample of them."""
    cube = cube_from_array(pixels)
    sample = PixelSample(pixels, np.arange(len(pixels)))
    return (
        _extremes(ScreenedSample(ScreeningRules.plain(pixels.shape[1]), sample, False, {}), 0)
        .in_cube(cube, Workers(1), "")
        .index
    )


def _extremes(survey: ScreenedSample, lowest: float) -> Extremes:
    cloud = Cloud(survey.pixels(PROBE_PIXELS), survey.noise)
    rank = cloud.signal_rank
    corners = min(max(rank, 2) if rank <= MOST_CORNERS else CORNERS_IF_VARIABLE, len(cloud.mean) + 1)
    points = affine(cloud, corners)
    unmixer = np.linalg.pinv(points[:, largest_simplex(points)])[:, :-1]
    score = partial(_scores, cloud.mean, cloud.centred_axes[1][: corners - 1], unmixer)
    least = np.quantile(score(Pixels(survey.sample.stored[None], survey.screen)), lowest, axis=1, keepdims=True)
    return Extremes(score, [*[PER_DIRECTION] * 2 * corners, UNEXPLAINED], survey.screen, least)
