"""Values on a grid that may be too large for memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from unmix.data.grid import Grid, Window
from unmix.utils.arrays import Floats, Ints

BLOCK_VALUES = 2_000_000


@dataclass(frozen=True, eq=False)
class Surface:
    grid: Grid
    depth: int
    read: Callable[[Window], Floats]
    """A window as (rows, cols, depth), with NaN where nothing is known."""
    chunk: tuple[int, int] = (1, 1)
    """The rows and columns that its file compresses together."""
    stored_depth: int = 1
    """How many bands are read to make the values."""

    @property
    def _block(self) -> tuple[int, int]:
        pixels, (rows, cols) = BLOCK_VALUES // max(self.depth, self.stored_depth), self.chunk
        if rows * cols > pixels:
            rows, cols = 1, 1
        width = min(self.grid.shape[1], pixels // (rows * cols) * cols)
        return max(1, pixels // (rows * width)) * rows, width

    def blocks(self, within: Window) -> Iterator[Window]:
        """Windows of bounded size that cover a larger one, and split no chunk that they need not."""
        (top, bottom), (left, right), (height, width) = *within.ranges, self._block
        if within.height * within.width <= height * width:
            yield within
            return
        for row in range(top - top % height, bottom, height):
            for col in range(left - left % width, right, width):
                start = max(row, top), max(col, left)
                yield Window(*start, min(row + height, bottom) - start[0], min(col + width, right) - start[1])

    def at(self, rows: Ints, cols: Ints) -> Floats:
        """Scattered pixels as (pixels, depth), with NaN for those outside."""
        values = np.full((len(rows), self.depth), np.nan, np.float64)
        inside = np.flatnonzero((rows >= 0) & (rows < self.grid.shape[0]) & (cols >= 0) & (cols < self.grid.shape[1]))
        if not len(inside):
            return values
        parts, (height, width) = [inside], self._block
        if (np.ptp(rows[inside]) + 1) * (np.ptp(cols[inside]) + 1) > height * width:
            block = rows[inside] // height * self.grid.shape[1] + cols[inside] // width
            order = np.argsort(block, kind="stable")
            parts = np.split(inside[order], np.flatnonzero(np.diff(block[order])) + 1)
        for part in parts:
            down, across = rows[part], cols[part]
            window = Window(int(down.min()), int(across.min()), int(np.ptp(down)) + 1, int(np.ptp(across)) + 1)
            values[part] = self.read(window)[down - window.row, across - window.col]
        return values
