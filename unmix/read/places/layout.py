"""Describe how the pixels or spectra that a reference is matched with are laid out."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from unmix.data.grid import Grid, Window, transform_points
from unmix.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False, kw_only=True)
class PixelLayout:
    """All that the reader of known places must know of some results, or of a scene, apart from their values."""

    grid: Grid
    """The grid of the maps, on which values are read. A table of spectra is one row."""
    cube_shape: tuple[int, ...]
    """The shape of the pixels that were unmixed, before they were placed on any map."""
    find_cube_grid: Callable[[], Grid]
    """Returns the grid of those pixels. It is a function since it may have to open the cube, and may fail."""
    labels: Sequence[str] | None = None
    """The names of the spectra of a table, or None for an image."""
    window: Window | None = None
    """The part of the cube that was unmixed, if that was not the whole cube."""
    find_whole_cube: Callable[[], Grid | None] = lambda: None
    """Returns the grid of the cube without any window, or None if that is not known."""
    is_series: bool = False
    """Whether there are values for several dates."""
    has_extracted_materials: bool = False
    """Whether the materials were found in a scene, so that their order means nothing."""

    @property
    def is_image(self) -> bool:
        """Whether the values are an image, and not a table of spectra."""
        return self.labels is None

    @property
    def origin(self) -> tuple[int, int]:
        """The row and the column of the whole cube at which the unmixed part begins."""
        if self.window is None:
            return 0, 0
        return self.window.row, self.window.col

    @property
    def is_resampled(self) -> bool:
        """Whether the maps' rows and columns differ from the cube's."""
        cube = self.find_cube_grid()
        return cube.lookup is not None or cube.shape != self.grid.shape or cube.transform != self.grid.transform

    def cells_of_pixels(self, rows: Ints, cols: Ints) -> tuple[Ints, Ints]:
        """Return the rows and columns at which the maps show some pixels of the whole cube, or -1 if they do not."""
        cube = self.find_cube_grid()
        height, width = cube.shape
        top, left = self.origin
        rows = rows - top
        cols = cols - left
        is_shown = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
        rows = np.where(is_shown, rows, 0)
        cols = np.where(is_shown, cols, 0)

        centres = cube.locate(rows, cols)
        if centres is not None and self.grid.transform is not None:
            if cube.lookup:  # a lookup table skips some of the sensor's pixels
                is_shown &= np.isin(rows * width + cols, cube.lookup.index)
            cols, rows = np.floor(transform_points(~self.grid.transform, *centres.T)).astype(int)
        return np.where(is_shown, rows, -1), np.where(is_shown, cols, -1)

    def sample_positions(self, cells: Floats) -> Floats:
        """Return (samples, 2) positions that identify samples in any run, from their mean row and column on the maps.

        They are map coordinates, or else a row and a column of the whole cube. In a table of spectra, they are a
        checksum of the spectrum's name, and 0.
        """
        rows, cols = cells.T
        if self.labels is not None:
            names = [self.labels[int(col)] for col in np.nan_to_num(cols)]
            checksums = [zlib.crc32(name.encode(errors="replace")) for name in names]
            return np.column_stack([np.array(checksums, float), np.zeros(len(cols))])
        if self.grid.transform is None:
            return cells + self.origin
        x, y = transform_points(self.grid.transform, cols + 0.5, rows + 0.5)
        return np.column_stack([x, y])

    @property
    def pixel_size(self) -> float:
        """The side of a pixel, in the unit of `sample_positions`."""
        if self.is_image and self.grid.transform is not None:
            return float(abs(self.grid.transform.determinant) ** 0.5)
        return 1.0


def labels_or_numbers(labels: Sequence[str] | None, count: int) -> Sequence[str]:
    """Return the names of a table's spectra. If they have none, they are 'spectrum 1' and so on."""
    if labels:
        return labels
    return [f"spectrum {number}" for number in range(1, count + 1)]
