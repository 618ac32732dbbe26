"""One pass over a cube, for the pixels that score highest, however few they are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.core.workers import Workers
from unmix.data.cube import BLOCK_PIXELS, Cube
from unmix.data.grid import Window
from unmix.prepare.pixels import Pixels
from unmix.prepare.sample import Sample
from unmix.prepare.screen import Screen

PARTS_KEPT = 16  # blocks whose extremes are merged at a time
Scored = tuple[Sample, Floats]


@dataclass(frozen=True, eq=False)
class Extremes:
    """``score`` gives (scores, pixels) values. Of each score, the ``counts`` highest pixels are wanted."""

    score: Callable[[Pixels], Floats]
    counts: list[int]
    screen: Screen
    least: Floats | float = -np.inf
    """Below these (scores, 1) values, a pixel cannot be among them."""
    tile_pixels: int = BLOCK_PIXELS

    def in_cube(self, cube: Cube, workers: Workers, stage: str) -> Sample:
        windows = cube.blocks(workers.block_pixels)
        parts: list[Scored] = []
        for part in workers.map(_in_window, (self, cube), windows, stage, cube.bytes_in(windows)):
            parts = [self.best_of([*parts, part])] if len(parts) >= PARTS_KEPT else [*parts, part]
        return self.best_of(parts)[0]

    def best_of(self, parts: list[Scored]) -> Scored:
        stored = np.concatenate([own.stored for own, _ in parts])
        index = np.concatenate([own.index for own, _ in parts])
        scores = np.concatenate([own for _, own in parts], axis=1)
        kept = self.highest(scores, index)
        return Sample(stored[kept], index[kept]), scores[:, kept]

    def highest(self, scores: Floats, index: Ints) -> Ints:
        """Copies of a pixel, as resampling makes, count once."""
        first = np.lexsort((index, scores[-1], scores[0]))
        distinct = first[np.diff(scores[[0, -1]][:, first], axis=1, prepend=np.nan).any(axis=0)]
        orders = distinct[np.argsort(-scores[:, distinct], axis=1, kind="stable")]
        return np.unique(np.concatenate([order[:count] for order, count in zip(orders, self.counts, strict=True)]))


def _in_window(shared: tuple[Extremes, Cube], window: Window) -> Scored:
    (wanted, cube), parts = shared, []
    for part, pixels in Pixels.read(cube, window, wanted.screen, wanted.tile_pixels):
        scores = wanted.score(pixels)
        chosen = np.flatnonzero((scores >= wanted.least).any(axis=0) & pixels.valid)
        rows, cols = np.divmod(chosen, part.width)
        index = (rows + part.row + window.row) * cube.shape[1] + cols + part.col + window.col
        kept = wanted.highest(scores[:, chosen], index)
        parts.append((Sample(pixels.stored_at(chosen[kept]), index[kept]), scores[:, chosen[kept]]))
    return wanted.best_of(parts)
