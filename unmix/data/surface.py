"""Read values on a grid that may be too large for memory, in blocks or at scattered pixels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.utils.arrays import Floats, Ints

BLOCK_VALUES = 2_000_000  # pixels times bands that are read at a time


@dataclass(frozen=True, eq=False)
class Surface:
    """A raster of one or more values for each pixel, which a function reads or computes a window at a time."""

    grid: Grid
    depth: int
    """How many values each pixel has."""
    read: Callable[[Window], Floats]
    """Gives a window as (rows, cols, depth), with NaN where nothing is known."""
    chunk: tuple[int, int] = (1, 1)
    """How many rows and columns the file compresses together."""
    stored_depth: int = 1
    """How many bands are read to make the values."""

    @property
    def _block_shape(self) -> tuple[int, int]:
        """The height and width of a block. It is made of whole chunks, unless one chunk is too large already."""
        block_pixels = BLOCK_VALUES // max(self.depth, self.stored_depth)
        chunk = self.chunk
        if chunk[0] * chunk[1] > block_pixels:
            chunk = (1, 1)
        chunk_rows, chunk_cols = chunk

        chunk_count = block_pixels // (chunk_rows * chunk_cols)
        width = min(self.grid.shape[1], chunk_count * chunk_cols)
        height = max(1, block_pixels // (chunk_rows * width)) * chunk_rows
        return height, width

    def blocks(self, within: Window) -> Iterator[Window]:
        """Yield windows of bounded size that cover a larger one, and split no chunk without need."""
        height, width = self._block_shape
        if within.height * within.width <= height * width:
            yield within
            return
        (top, bottom), (left, right) = within.ranges
        for row in range(top - top % height, bottom, height):
            for col in range(left - left % width, right, width):
                yield Window(row, col, height, width).overlap(within)

    def at(self, rows: Ints, cols: Ints) -> Floats:
        """Read scattered pixels as (pixels, depth), with NaN for those outside the grid."""
        values = np.full((len(rows), self.depth), np.nan, np.float64)
        grid_rows, grid_cols = self.grid.shape
        inside = np.flatnonzero((rows >= 0) & (rows < grid_rows) & (cols >= 0) & (cols < grid_cols))
        if not len(inside):
            return values

        for group in self._group_by_block(rows[inside], cols[inside]):
            positions = inside[group]
            window = _bounding_window(rows[positions], cols[positions])
            values[positions] = self.read(window)[rows[positions] - window.row, cols[positions] - window.col]
        return values

    def _group_by_block(self, rows: Ints, cols: Ints) -> list[Ints]:
        """Return the positions of some pixels in a group for each block, or in one group if they lie close together."""
        height, width = self._block_shape
        bounds = _bounding_window(rows, cols)
        if bounds.height * bounds.width <= height * width:
            return [np.arange(len(rows))]
        block_keys = rows // height * self.grid.shape[1] + cols // width
        order = np.argsort(block_keys, kind="stable")
        group_starts = np.flatnonzero(np.diff(block_keys[order])) + 1
        return list(np.split(order, group_starts))


def _bounding_window(rows: Ints, cols: Ints) -> Window:
    """Return the smallest window that holds some pixels."""
    return Window(int(rows.min()), int(cols.min()), height=int(np.ptp(rows)) + 1, width=int(np.ptp(cols)) + 1)
