"""Move a map from the grid that it was solved on to the grid that it is written on.

The two differ if the cube has a lookup table, or if a rotated map is to have north up. Each cell of the target grid
takes the values of one pixel, so no values are interpolated.
"""

import mmap
import tempfile
from pathlib import Path

import numpy as np

from unmix.data.grid import Grid, Window, transform_points
from unmix.read.cubes.raw import write_window
from unmix.utils.arrays import Array, Ints, bands_last

NO_PIXEL = -1


class UnplacedMap:
    """A map on the grid that it was solved on. It waits in an uncompressed temporary file until it is complete."""

    def __init__(self, folder: Path, source: Grid, target: Grid, bands: int, dtype: str, nodata: float) -> None:
        self.source = source
        self.target = target
        self.bands = bands
        self.dtype = np.dtype(dtype)
        self.nodata = nodata
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (`close` closes it)

    def write(self, window: Window, values: Array) -> None:
        """Store the (bands, rows, cols) values of a window of the source grid."""
        write_window(self._file, self.source.shape[1], window, bands_last(values))
        self._file.flush()

    def read_placed(self, window: Window) -> Array:
        """Return the (bands, rows, cols) values of a window of the target grid."""
        pixel_indices = self._source_pixels(window)
        has_pixel = pixel_indices >= 0
        values = np.full((window.height, window.width, self.bands), self.nodata, self.dtype)
        if has_pixel.any():
            # The file is mapped anew for each window, so that what was read does not stay in this process's memory.
            mapped_file = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            # With this type, all the bands of a pixel are copied as one item.
            pixel_type = np.dtype((np.void, self.bands * self.dtype.itemsize))
            stored_pixels = np.frombuffer(mapped_file, pixel_type)
            values.view(pixel_type)[has_pixel, 0] = stored_pixels.take(pixel_indices[has_pixel])
        return np.ascontiguousarray(values.transpose(2, 0, 1))

    def close(self) -> None:
        """Remove the temporary file."""
        self._file.close()

    def _source_pixels(self, window: Window) -> Ints:
        """Return, for the (rows, cols) cells of a window of the target, the flat index of a pixel or `NO_PIXEL`."""
        lookup = self.source.lookup
        if lookup and self.target is lookup.grid:
            return lookup.index[window.slices]

        rotated = self.source.on_map
        rows, cols = _cells_under(window, self.target, rotated)
        height, width = rotated.shape
        is_inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
        indices = np.where(is_inside, rows * width + cols, 0)
        if lookup:
            indices = lookup.index.ravel()[indices]
        return np.where(is_inside, indices, NO_PIXEL)


def _cells_under(window: Window, target: Grid, source: Grid) -> tuple[Ints, Ints]:
    """Return the source's row and column under the centre of each cell in a window of the target, as (rows, cols)."""
    assert source.transform is not None
    target_to_source = ~source.transform * target.transform
    centre_rows = np.arange(window.row, window.row + window.height) + 0.5
    centre_cols = np.arange(window.col, window.col + window.width) + 0.5
    cols, rows = np.floor(transform_points(target_to_source, centre_cols, centre_rows[:, None])).astype(np.int64)
    return rows, cols
