"""Find the pixels of a cube that score highest, however rare they are, in one pass."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from unmix.data.cube import BLOCK_PIXELS, Cube
from unmix.data.grid import Window
from unmix.prepare.pixel_sample import PixelSample
from unmix.prepare.pixels import Pixels
from unmix.prepare.screening.rules import ScreeningRules
from unmix.utils.arrays import Floats, Ints
from unmix.utils.workers import Workers


@dataclass(frozen=True, eq=False)
class Extremes:
    """A search for the valid pixels that are highest in each of several scores."""

    score: Callable[[Pixels], Floats]
    """Gives the (scores, pixels) values of a tile."""
    counts: list[int]
    """How many pixels are wanted for each score."""
    screen: ScreeningRules
    """The rules by which the cube's pixels are read."""
    least: Floats | float = -np.inf
    """(scores, 1) thresholds. A pixel that is below all of them is not considered."""
    tile_pixels: int = BLOCK_PIXELS
    """How many pixels are scored at a time."""

    def in_cube(self, cube: Cube, workers: Workers, stage: str) -> PixelSample:
        """Search a whole cube. ``stage`` names the work in a progress bar."""
        windows = cube.blocks(workers.block_pixels)
        per_window = workers.map(_search_window, (self, cube), windows, stage, cube.bytes_in(windows))
        return reduce(Highest.joined, per_window).sample

    def in_tile(self, pixels: Pixels, place: Window, cube: Cube) -> "Highest":
        """Search one tile, which lies at ``place`` in the cube."""
        scores = self.score(pixels)
        candidates = np.flatnonzero((scores >= self.least).any(axis=0) & pixels.valid)
        rows, cols = np.divmod(candidates, place.width)
        index = (rows + place.row) * cube.shape[1] + cols + place.col

        kept = _highest_positions(scores[:, candidates], index, self.counts)
        winners = candidates[kept]
        return Highest(PixelSample(pixels.stored_at(winners), index[kept]), scores[:, winners], self.counts)


@dataclass(frozen=True, eq=False)
class Highest:
    """The pixels that score highest in the part of a cube that has been searched so far."""

    sample: PixelSample
    scores: Floats
    """Their (scores, pixels) values."""
    counts: list[int]
    """How many pixels are wanted for each score."""

    def joined(self, other: "Highest") -> "Highest":
        """Return the highest pixels of two parts together."""
        both = PixelSample(
            stored=np.concatenate([self.sample.stored, other.sample.stored]),
            index=np.append(self.sample.index, other.sample.index),
        )
        scores = np.hstack([self.scores, other.scores])
        kept = _highest_positions(scores, both.index, self.counts)
        return Highest(both.take(kept), scores[:, kept], self.counts)


def _search_window(shared: tuple[Extremes, Cube], window: Window) -> Highest:
    """Read one window of a cube, and search it a tile at a time."""
    search, cube = shared
    tiles = Pixels.read(cube, window, search.screen, search.tile_pixels)
    per_tile = (search.in_tile(pixels, part.moved(window.row, window.col), cube) for part, pixels in tiles)
    return reduce(Highest.joined, per_tile)


def _highest_positions(scores: Floats, index: Ints, counts: list[int]) -> Ints:
    """Return the ascending positions of the pixels that are among the highest in any row of (scores, pixels) values.

    Copies of a pixel, such as resampling makes, count once. They are known by having the same first and last score,
    and the one with the lowest flat ``index`` is kept.
    """
    copies_together = np.lexsort((index, scores[-1], scores[0]))
    first_and_last = scores[[0, -1]][:, copies_together]
    differs_from_previous = np.diff(first_and_last, axis=1, prepend=np.nan).any(axis=0)
    distinct = copies_together[differs_from_previous]

    rankings = distinct[np.argsort(-scores[:, distinct], axis=1, kind="stable")]
    best = [ranking[:count] for ranking, count in zip(rankings, counts, strict=True)]
    return np.unique(np.concatenate(best))
