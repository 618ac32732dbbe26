"""Finding the pixels that some spectra explain least, however few they are."""

from dataclasses import dataclass

import numpy as np

from unmix.core.arrays import Floats, Ints
from unmix.core.workers import Workers
from unmix.data.cube import Cube
from unmix.data.grid import Window
from unmix.kernels.products import squared_lengths
from unmix.prepare.pixels import Pixels
from unmix.prepare.sample import Sample
from unmix.prepare.screen import Screen
from unmix.prepare.transforms import Transform

TILE_PIXELS = 4008
Farthest = tuple[Floats, Ints, Floats]
"""The squared distance, the place in the cube and the values of each of some pixels."""


@dataclass(frozen=True, eq=False)
class SpanProbe:
    """Looks for the ``count`` pixels farthest from the span of an orthonormal ``basis``."""

    cube: Cube
    screen: Screen
    transform: Transform | None
    basis: Floats
    count: int

    def in_sample(self, sample: Sample) -> Floats:
        return self._in_tile(Pixels(sample.stored[None], self.screen), sample.index)[2]

    def in_cube(self, workers: Workers) -> Floats:
        windows = self.cube.blocks(workers.block_pixels)
        best: list[Farthest] = []
        size = self.cube.bytes_in(windows)
        for found in workers.map(SpanProbe._in_window, self, windows, "Finding rare materials", size):
            best = [self._of_all([*best, found])]
        return best[0][2]

    def _in_window(self, window: Window) -> Farthest:
        parts = []
        for part, pixels in Pixels.read(self.cube, window, self.screen, TILE_PIXELS):
            rows, cols = np.divmod(np.arange(pixels.count), part.width)
            index = (rows + part.row + window.row) * self.cube.shape[1] + cols + part.col + window.col
            parts.append(self._in_tile(pixels, index))
        return self._of_all(parts)

    def _in_tile(self, pixels: Pixels, index: Ints) -> Farthest:
        changed = pixels.with_values(self.transform(pixels.values())) if self.transform else pixels
        coordinates, energy = changed.project(self.basis)
        distances, valid = energy - squared_lengths(coordinates), np.flatnonzero(changed.valid)
        top = valid[np.argsort(-distances[valid], kind="stable")[: self.count]]
        return distances[top], index[top], self.screen.physical(pixels.stored_at(top))

    def _of_all(self, parts: list[Farthest]) -> Farthest:
        distances, index, values = map(np.concatenate, zip(*parts, strict=True))
        top = np.lexsort((index, -distances))[: self.count]
        return distances[top], index[top], values[top]
