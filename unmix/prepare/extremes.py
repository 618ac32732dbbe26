"""One pass over a cube, for the pixels that score highest, however few they are."""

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
class Highest:
    """Pixels with their (scores, pixels) values. Of each score, the ``counts`` highest are wanted."""

    sample: PixelSample
    scores: Floats
    counts: list[int]

    def joined(self, other: "Highest") -> "Highest":
        stored = np.concatenate([self.sample.stored, other.sample.stored])
        index, scores = np.append(self.sample.index, other.sample.index), np.hstack([self.scores, other.scores])
        kept = _highest(scores, index, self.counts)
        return Highest(PixelSample(stored[kept], index[kept]), scores[:, kept], self.counts)


@dataclass(frozen=True, eq=False)
class Extremes:
    """``score`` gives (scores, pixels) values. Of each score, the ``counts`` highest pixels are wanted."""

    score: Callable[[Pixels], Floats]
    counts: list[int]
    screen: ScreeningRules
    least: Floats | float = -np.inf
    """Below these (scores, 1) values, a pixel cannot be among them."""
    tile_pixels: int = BLOCK_PIXELS

    def in_cube(self, cube: Cube, workers: Workers, stage: str) -> PixelSample:
        windows = cube.blocks(workers.block_pixels)
        found = workers.map(_in_window, (self, cube), windows, stage, cube.bytes_in(windows))
        return reduce(Highest.joined, found).sample

    def in_tile(self, pixels: Pixels, place: Window, cube: Cube) -> Highest:
        scores = self.score(pixels)
        chosen = np.flatnonzero((scores >= self.least).any(axis=0) & pixels.valid)
        rows, cols = np.divmod(chosen, place.width)
        index = (rows + place.row) * cube.shape[1] + cols + place.col
        kept = _highest(scores[:, chosen], index, self.counts)
        return Highest(PixelSample(pixels.stored_at(chosen[kept]), index[kept]), scores[:, chosen[kept]], self.counts)


def _highest(scores: Floats, index: Ints, counts: list[int]) -> Ints:
    """Copies of a pixel, as resampling makes, count once."""
    first = np.lexsort((index, scores[-1], scores[0]))
    distinct = first[np.diff(scores[[0, -1]][:, first], axis=1, prepend=np.nan).any(axis=0)]
    orders = distinct[np.argsort(-scores[:, distinct], axis=1, kind="stable")]
    return np.unique(np.concatenate([order[:count] for order, count in zip(orders, counts, strict=True)]))


def _in_window(shared: tuple[Extremes, Cube], window: Window) -> Highest:
    wanted, cube = shared
    tiles = Pixels.read(cube, window, wanted.screen, wanted.tile_pixels)
    found = (wanted.in_tile(pixels, part.moved(window.row, window.col), cube) for part, pixels in tiles)
    return reduce(Highest.joined, found)
