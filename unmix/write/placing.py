"""Maps that are written on another grid than they are solved on: that of a lookup table, or one with north up."""

import math
import mmap
import tempfile
from pathlib import Path

import numpy as np
from affine import Affine

from unmix.data.grid import Grid, Window, apply
from unmix.read.cubes.raw import write_window
from unmix.utils.arrays import Array, Ints, bands_last


def north_up_grid(grid: Grid) -> Grid:
    """The smallest north-up grid of square pixels that holds a rotated one, losing no detail."""
    t, (rows, cols) = grid.transform, grid.shape
    assert t is not None
    x, y = apply(t, np.array([0, cols, 0, cols]), np.array([0, 0, rows, rows]))
    size = min(math.hypot(t.a, t.d), math.hypot(t.b, t.e))
    height, width = (math.ceil(np.ptp(ends) / size - 1e-6) for ends in (y, x))
    return Grid((height, width), Affine(size, 0, x.min(), 0, -size, y.max()), grid.crs)


class Unplaced:
    """A map's plain values, in a file until all have come. A cell of the target takes one pixel's values whole."""

    def __init__(self, folder: Path, grid: Grid, target: Grid, bands: int, dtype: str, nodata: float) -> None:
        self.grid, self.target, self.bands, self.dtype, self.nodata = grid, target, bands, np.dtype(dtype), nodata
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def write(self, window: Window, values: Array) -> None:
        """Store (bands, rows, cols) values."""
        write_window(self.file, self.grid.shape[1], window, bands_last(values))
        self.file.flush()

    def read(self, window: Window) -> Array:
        """(bands, rows, cols) values of the target."""
        index = self._sources(window)
        values = np.full((*index.shape, self.bands), self.nodata, self.dtype)
        if (is_shown := index >= 0).any():
            # Mapped anew for each window, so that what was read does not stay in this process's memory.
            mapped = mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ)
            pixel = np.dtype((np.void, self.bands * self.dtype.itemsize))
            values.view(pixel)[is_shown, 0] = np.frombuffer(mapped, pixel).take(index[is_shown])
        return np.ascontiguousarray(values.transpose(2, 0, 1))

    def _sources(self, window: Window) -> Ints:
        """The flat index of the pixel that each cell shows, or -1."""
        on_map, lookup = self.grid.on_map, self.grid.lookup
        if lookup and self.target is on_map:
            return lookup.index[window.slices]
        assert on_map.transform is not None
        rows, cols = (np.arange(*span) + 0.5 for span in window.ranges)
        col, row = np.floor(apply(~on_map.transform * self.target.transform, cols, rows[:, None])).astype(np.int64)
        is_inside = (row >= 0) & (row < on_map.shape[0]) & (col >= 0) & (col < on_map.shape[1])
        cells = np.where(is_inside, row * on_map.shape[1] + col, 0)
        return np.where(is_inside, lookup.index.ravel()[cells] if lookup else cells, -1)
