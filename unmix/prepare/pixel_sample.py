"""A bounded sample of a cube's pixels. It is the same for any format, block size, seed or thread count."""

import math
from dataclasses import dataclass

import numpy as np

from unmix.data.cube import ArraySource, Cube
from unmix.data.grid import Window
from unmix.prepare.screening.rules import ScreeningRules
from unmix.utils.arrays import Array, Bools, Ints, spread_over
from unmix.utils.workers import Workers

SAMPLE_PIXELS, SAMPLE_VALUES, SAMPLE_ROWS = 20_000, 10_000_000, 128
FEWEST_BANDS_TO_BE_FLAT = 3


@dataclass(frozen=True, eq=False)
class PixelSample:
    """Stored values (pixels, bands), and each pixel's flat index in the cube."""

    stored: Array
    index: Ints

    def __len__(self) -> int:
        return len(self.index)

    def take(self, chosen: Array) -> "PixelSample":
        return PixelSample(self.stored[chosen], self.index[chosen])

    def thinned(self, most: int) -> "PixelSample":
        step = max(1, -(-len(self) // most))
        return PixelSample(self.stored[::step], self.index[::step])


def joined(parts: list[PixelSample]) -> PixelSample:
    """One sample in the cube's order, without repeats."""
    index, first = np.unique(np.concatenate([part.index for part in parts]), return_index=True)
    return PixelSample(np.concatenate([part.stored for part in parts])[first], index)


def sample_size(cube: Cube) -> int:
    """Fewer pixels where there are very many bands, so that the sample's memory is bounded."""
    return min(SAMPLE_PIXELS, SAMPLE_VALUES // cube.bands.count)


def spread_indices(shape: tuple[int, int], size: int) -> Ints:
    """Pixels on a limited number of rows, so that only those are read. Jitter avoids a scene's own rhythm."""
    rows, cols = shape
    if rows * cols <= size:
        return np.arange(rows * cols)
    random = np.random.default_rng(0)
    count = min(rows, size, max(SAMPLE_ROWS, -(-size // cols)))

    def jittered(length: int, shape: tuple[int, ...]) -> Ints:
        return ((np.arange(shape[-1]) + random.random(shape)) * length / shape[-1]).astype(np.int64)

    return np.unique(jittered(rows, (count,))[:, None] * cols + jittered(cols, (count, size // count)))


def gather(cube: Cube, index: Ints, workers: Workers, stage: str = "") -> PixelSample:
    """Read the pixels at ascending flat indices."""
    if not len(index):
        return PixelSample(np.empty((0, cube.bands.count), cube.source.dtype), index)
    rows, cols = np.divmod(index, cube.shape[1])
    if isinstance(cube.source, ArraySource) and cube.source.is_read_in_place:
        return PixelSample(cube.source.values[rows, cols], index)
    windows = cube.blocks()
    if cube.source.chunk[0] == 1 and len(index) < math.prod(cube.grid.shape):  # then a row can be read alone
        spans = dict.fromkeys((window.col, window.width) for window in windows)
        windows = [Window(row, col, 1, width) for row in np.unique(rows).tolist() for col, width in spans]
    wanted = []
    for window in windows:
        first, last = np.searchsorted(rows, window.ranges[0])
        inside = (cols[first:last] >= window.col) & (cols[first:last] < window.col + window.width)
        if inside.any():
            wanted.append((window, index[first:last][inside]))
    workers = Workers(1) if isinstance(cube.source, ArraySource) else workers
    return joined(list(workers.map(_gather_block, cube, wanted, stage, cube.bytes_in(windows))))


def _gather_block(cube: Cube, wanted: tuple[Window, Ints]) -> PixelSample:
    window, index = wanted
    rows, cols = np.divmod(index, cube.shape[1])
    stored = cube.read_stored(window)[rows - window.row, cols - window.col]
    return PixelSample(stored.astype(stored.dtype.newbyteorder("=")), index)


def has_spectrum(stored: Array, screen: ScreeningRules) -> Bools:
    """Which of (pixels, bands) stored values surely are no fill or cloud, whichever bands prove good."""
    present = ~screen.is_missing(stored) & screen.used
    found = present.any(axis=1)
    for flagged in screen.flags.reasons(stored).values() if screen.flags else ():
        found &= ~flagged
    if screen.finds_fill:
        if screen.used.sum() >= FEWEST_BANDS_TO_BE_FLAT:
            first = np.take_along_axis(stored, present.argmax(axis=1)[:, None], axis=1)
            found &= ((stored != first) & present).any(axis=1)
        if not (screen.encoding.offset > 0).any():
            found &= ((stored > 0) & present).any(axis=1)
    return np.asarray(found)


def search_everywhere(cube: Cube, screen: ScreeningRules, size: int, workers: Workers) -> PixelSample:
    """A sample of the pixels that have a spectrum, from a pass over the whole cube, for one that is mostly empty."""
    windows = cube.blocks(workers.block_pixels)
    found: list[PixelSample] = []
    for part in workers.map(_spectra_in_block, (cube, screen), windows, "Looking for data", 2 * cube.bytes_in(windows)):
        found.append(part)
        if sum(map(len, found)) > 2 * size:
            found = [_evenly_chosen(joined(found), size)]
    return _evenly_chosen(joined(found), size)


def _spectra_in_block(shared: tuple[Cube, ScreeningRules], window: Window) -> PixelSample:
    cube, screen = shared
    rows, cols = np.mgrid[window.slices]
    index, masked = rows * cube.shape[1] + cols, cube.masked(window)
    wanted = np.ones(index.shape, bool) if masked is None else ~masked
    if not wanted.any():
        return PixelSample(np.empty((0, cube.bands.count), cube.source.dtype), index[wanted])
    stored = cube.read_stored(window)
    for row, chosen in zip(stored, wanted, strict=True):
        chosen &= has_spectrum(row, screen)
    return PixelSample(stored[wanted], index[wanted])


def _evenly_chosen(sample: PixelSample, size: int) -> PixelSample:
    """By a hash of each pixel's index, so that the order in which they were found does not matter."""
    return sample.take(spread_over(sample.index, size))
