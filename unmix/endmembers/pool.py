"""Gather the pixels that extractors work on: a sample of the cube, and the most extreme pixels of all of it.

The sample keeps time and memory bounded. The extremes add the materials that are too rare to be in the sample.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from unmix.data.bands import Bands
from unmix.data.cube import Cube, cube_from_array
from unmix.endmembers.cloud import Cloud
from unmix.endmembers.vca import affine_points, largest_simplex
from unmix.kernels.products import product, squared_lengths
from unmix.prepare.extremes import Extremes
from unmix.prepare.pixel_sample import PixelSample, join_samples
from unmix.prepare.pixels import Pixels
from unmix.prepare.screening.rules import ScreeningRules
from unmix.prepare.screening.survey import ScreenedSample
from unmix.utils.arrays import Array, Bools, Floats, Ints
from unmix.utils.errors import InputError
from unmix.utils.workers import Workers

STAGE = "Finding pure pixels"  # the label of the progress bar
MOST_BANDS = 3000  # the products of all pairs of bands are kept, several times

# Extreme pixels are sought around a simplex of the sample.
SIMPLEX_PIXELS = 5000  # of the sample, in which the simplex is found
MOST_CORNERS = 14  # a higher rank is taken to come from materials that vary, which inflate it
CORNERS_IF_VARIABLE = 7  # the corners that the simplex then gets
PIXELS_PER_DIRECTION = 12  # kept towards each corner, and as many away from it
UNEXPLAINED_PIXELS = 64  # kept for lying farthest outside the simplex's span
UNREMARKABLE = 0.998  # a pixel within this quantile of the sample cannot be among the cube's extremes


@dataclass(frozen=True, eq=False)
class Pool:
    """The pixels among which endmembers are sought, and where each came from."""

    pixels: Floats
    """(pixels, used bands) physical values."""
    bands: Bands
    """All the bands of the cube."""
    used: Bools
    """Which of those bands the pixels have."""
    places: Ints
    """(pixels, 2): each pixel's row and column."""
    positions: Floats
    """(pixels, 2): each pixel's map coordinates, or NaN."""
    is_extreme: Bools
    """Whether each pixel is among the extremes of a cube that is larger than its sample."""
    noise: Floats | None = None
    """The standard deviation of each used band's noise, if it is known."""
    scenes: Ints | None = None
    """In a batch, the number of each pixel's cube."""

    def without_copies(self) -> "Pool":
        """Keep only the first of identical pixels.

        Overlapping tiles and resampling repeat pixels, whose noise would then pass for rare materials.
        """
        # One weighted sum stands for a whole spectrum, and is far quicker to compare.
        band_weights = np.sqrt(np.linspace(1, 2, self.pixels.shape[1]))
        checksums = np.einsum("ij,j->i", self.pixels, band_weights)
        _, first_rows = np.unique(checksums, return_index=True)
        if len(first_rows) == len(checksums):
            return self
        return self.take(np.sort(first_rows))

    def take(self, rows: Array) -> "Pool":
        """Return a pool of some of the pixels, given by their indices or by a mask."""
        scenes = None
        if self.scenes is not None:
            scenes = self.scenes[rows]
        return replace(
            self,
            pixels=self.pixels[rows],
            places=self.places[rows],
            positions=self.positions[rows],
            is_extreme=self.is_extreme[rows],
            scenes=scenes,
        )


def gather_pool(cube: Cube, survey: ScreenedSample, workers: Workers) -> Pool:
    """Return a cube's whole pool. If the cube is larger than its sample, this takes one pass over it."""
    extremes = extremes_to_seek(survey)
    if extremes is None:
        return pool_of(cube, survey)
    return pool_of(cube, survey, extremes.in_cube(cube, workers, STAGE))


def pool_of(cube: Cube, survey: ScreenedSample, extreme_pixels: PixelSample | None = None) -> Pool:
    """Make a pool of a cube's sample, and of any extreme pixels that have been found."""
    if extreme_pixels:
        sample = join_samples([survey.sample, extreme_pixels])
        is_extreme = np.isin(sample.index, extreme_pixels.index)
    else:
        sample = survey.sample
        is_extreme = np.zeros(len(sample), bool)

    rows, cols = np.divmod(sample.index, cube.shape[1])
    places = np.column_stack([rows, cols])
    positions = cube.grid.locate(rows, cols)
    if positions is None:
        positions = np.full(places.shape, np.nan)
    return Pool(
        pixels=survey.screen.physical(sample.stored),
        bands=cube.bands,
        used=survey.screen.used,
        places=places,
        positions=positions,
        is_extreme=is_extreme,
        noise=survey.noise,
    )


def extremes_to_seek(survey: ScreenedSample) -> Extremes | None:
    """Describe the pixels to look for in the rest of the cube. Return None if the sample is all of it, or is tiny."""
    if survey.complete or len(survey.sample) <= MOST_CORNERS:
        return None
    require_few_bands(survey.screen.used)
    return _extremes_around(survey, least_quantile=UNREMARKABLE)


def extreme_rows(pixels: Floats) -> Ints:
    """Return the few rows of (pixels, bands) values that `gather_pool` would add to a sample of them."""
    cube = cube_from_array(pixels)
    sample = PixelSample(pixels, np.arange(len(pixels)))
    survey = ScreenedSample(ScreeningRules.plain(pixels.shape[1]), sample, complete=False, shares={})
    extremes = _extremes_around(survey, least_quantile=0)
    return extremes.in_cube(cube, Workers(1), stage="").index


def require_few_bands(used: Bools) -> None:
    """Raise an error if there are too many used bands to find endmembers in bounded memory."""
    bands = used.sum()
    if bands > MOST_BANDS:
        raise InputError(
            f"The data has {bands:,} usable bands, and the limit for finding endmembers is {MOST_BANDS:,}. "
            "Leave some out with `exclude` or `exclude_bands`, or give a library as `endmembers`."
        )


def _extremes_around(survey: ScreenedSample, least_quantile: float) -> Extremes:
    """Describe the pixels that lie farthest out from a simplex of the sample.

    A pixel is considered only if one of its scores reaches the sample's ``least_quantile``.
    """
    cloud = Cloud(survey.pixels(SIMPLEX_PIXELS), survey.noise)
    corner_count = max(cloud.signal_rank, 2)
    if corner_count > MOST_CORNERS:
        corner_count = CORNERS_IF_VARIABLE
    corner_count = min(corner_count, len(cloud.mean) + 1)

    points = affine_points(cloud, corner_count)
    vertices = points[:, largest_simplex(points)]
    unmixer = np.linalg.pinv(vertices)[:, :-1]  # the constant coordinate would add the same to every pixel
    axes = cloud.centred_axes.directions[: corner_count - 1]
    score = partial(_score_pixels, cloud.mean, axes, unmixer)

    sample_scores = score(Pixels(survey.sample.stored[None], survey.screen))
    least_scores = np.quantile(sample_scores, least_quantile, axis=1, keepdims=True)
    pixels_per_score = [PIXELS_PER_DIRECTION] * (2 * corner_count) + [UNEXPLAINED_PIXELS]
    return Extremes(score, pixels_per_score, survey.screen, least_scores)


def _score_pixels(centre: Floats, axes: Floats, unmixer: Floats, pixels: Pixels) -> Floats:
    """Return (2 × corners + 1, pixels) scores: each corner's weight, its negative, and the power outside the axes."""
    coordinates, energy = pixels.project(axes, centre)
    weights = product(unmixer, coordinates)
    unexplained = energy - squared_lengths(coordinates)
    return np.concatenate([weights, -weights, [unexplained]])
